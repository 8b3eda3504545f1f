import { createRequire } from "node:module";

// Vite would read an import of it as an ES module.
const { write, described, FAILED_AS_EXPECTED } = createRequire(import.meta.url)("./junit.cjs");

function outcome({ fails, result }, groupFailed) {
  if (result?.state === "pass") return fails ? FAILED_AS_EXPECTED : {};
  // Vitest calls a test skipped when a hook before it threw.
  if (result?.state !== "fail") return groupFailed === undefined ? { skipped: true } : { failure: groupFailed };
  const errors = result.errors ?? [];
  const held = fails && errors.every((error) => error.message === "Expect test to fail");
  return held ? {} : { failure: errors.map(described).join("\n") };
}

function cases(task, file, names, groupFailed) {
  if (!task.tasks) {
    const marked = task.mode === "todo" ? undefined : groupFailed;
    return [{ file, names, milliseconds: task.result?.duration, ...outcome(task, marked) }];
  }
  const error = task.result?.errors?.length ? task.result.errors.map(described).join("\n") : undefined;
  const inner = task.tasks.flatMap((each) => cases(each, file, [...names, each.name], error ?? groupFailed));
  return error === undefined ? inner : [...inner, { file, names, error }];
}

export default class {
  // Vitest 3 and later.
  onTestRunEnd(modules, unhandled) {
    this.onFinished(modules.map((module) => module.task), unhandled);
  }

  onFinished(files = [], unhandled = []) {
    const loose = unhandled.map((error) => ({ names: ["unhandled error"], error: described(error) }));
    write([...files.flatMap((file) => cases(file, file.filepath, [])), ...loose]);
  }
}
