"use strict";

const { write, FAILED_AS_EXPECTED } = require("./junit.cjs");

function outcome({ status, failing, failureMessages }) {
  if (status === "passed") return failing ? FAILED_AS_EXPECTED : {};
  if (status !== "failed") return { skipped: true };
  const held = failing && failureMessages.every((text) => text.includes("Failing test passed"));
  return held ? {} : { failure: failureMessages.join("\n") };
}

function cases({ testFilePath: file, testResults, testExecError, failureMessage }) {
  const found = testResults.map((test) => ({
    file,
    names: [...test.ancestorTitles, test.title],
    milliseconds: test.duration,
    ...outcome(test),
  }));
  if (!testExecError) return found;
  const text = failureMessage || testExecError.message || "";
  return [...found, { file, names: [], error: text.replace(/^[^]*?Test suite failed to run\s*/, "") }];
}

module.exports = class {
  onRunComplete(_contexts, { testResults }) {
    write(testResults.flatMap(cases));
  }
};
