// JUnit XML from a list of cases: {file, names, milliseconds}, and at most one of failure, error and skipped.
// A failure is a test's own. An error belongs to a file or a group: it did not load, or its hook threw.
"use strict";

const { writeFileSync } = require("node:fs");
const { relative } = require("node:path");

const COLOURS = /\u001b\[[0-9;]*m/g;
// XML cannot hold these, even escaped.
const FORBIDDEN = /[^\t\n\r\u0020-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu;

function escaped(text) {
  return String(text)
    .replace(COLOURS, "")
    .replace(FORBIDDEN, "\ufffd")
    .replace(/[&<>"\t\n\r]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function element(tag, attributes, content = "") {
  const pairs = Object.entries(attributes).map(([name, value]) => ` ${name}="${escaped(value)}"`);
  return `<${tag}${pairs.join("")}>${content}</${tag}>`;
}

function outcome(test) {
  const tag = ["error", "failure"].find((name) => test[name] !== undefined);
  if (!tag) return test.skipped ? "<skipped/>" : "";
  const text = test[tag].replace(COLOURS, "");
  return element(tag, { message: text.split(/\n\s+at /)[0].trim() }, escaped(text));
}

function testcase(test) {
  // Each trial runs in another folder, so a whole path would give the case a new name each time.
  const file = test.file ? relative(process.cwd(), test.file) : "";
  const time = (test.milliseconds || 0) / 1000;
  return element("testcase", { name: test.names.join(" > ") || file, classname: file, file, time }, outcome(test));
}

function xml(cases) {
  const suite = element("testsuite", { name: "" }, `\n${cases.map(testcase).join("\n")}\n`);
  return `<?xml version="1.0" encoding="UTF-8"?>\n${element("testsuites", {}, suite)}\n`;
}

function write(cases) {
  if (process.env.CANARYONE_JUNIT_FILE) writeFileSync(process.env.CANARYONE_JUNIT_FILE, xml(cases));
}

function described(error) {
  if (!error?.message) return String(error?.stack ?? error);
  return error.stack?.includes(error.message) ? error.stack : `${error.name}: ${error.message}`;
}

// Runners turn the result of an expected failure around. What counts here is whether its assertion held.
const FAILED_AS_EXPECTED = { failure: "It failed, as it is marked to." };

module.exports = { xml, write, described, FAILED_AS_EXPECTED };
