"use strict";

const { resolve } = require("node:path");
const { xml, described, FAILED_AS_EXPECTED } = require("./junit.cjs");

const KEPT_STDERR = 4000;

// A `todo` test runs, so it counts as any other.
function outcome({ skip, expectFailure, details: { error } }) {
  if (!error) return skip ? { skipped: true } : expectFailure ? FAILED_AS_EXPECTED : {};
  // Its subtests are cases of their own.
  if (error.failureType === "subtestsFailed" || error.failureType === "expectedFailure") return {};
  return { failure: described(error.cause ?? error) };
}

// What Node prints before an uncaught error is the line of source that threw it.
function lastError(stderr) {
  return stderr.slice(Math.max(0, stderr.search(/^\w*Error\b/m)));
}

module.exports = async function* (events) {
  const cases = [];
  const stderr = new Map();
  const names = [];
  for await (const { type, data } of events) {
    if (type === "test:stderr") {
      const file = resolve(data.file);
      stderr.set(file, ((stderr.get(file) ?? "") + data.message).slice(-KEPT_STDERR));
    } else if (type === "test:start") {
      names.splice(data.nesting, Infinity, data.name);
    } else if (type === "test:pass" || type === "test:fail") {
      const { file, name, nesting, details } = data;
      const { failure, skipped } = outcome(data);
      const test = { file, names: [...names.slice(0, nesting), name], milliseconds: details.duration_ms };
      if (file && resolve(name) === resolve(file)) {
        if (failure) cases.push({ file, names: [], error: lastError(stderr.get(resolve(file)) ?? failure) });
      } else if (details.type !== "suite") {
        cases.push({ ...test, failure, skipped });
      } else if (failure || skipped) {
        cases.push({ ...test, error: failure, skipped });
      }
    }
  }
  yield xml(cases);
};
