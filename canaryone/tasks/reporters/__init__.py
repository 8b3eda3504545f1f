"""JUnit reporters for JavaScript test runners, and the flags and variables that load them.

Jest has none of its own. Vitest's reports an expected failure as a pass. Node's drops the failure of a test
that has subtests, and names tests differently from one version to the next.
"""

from pathlib import Path

# Without the variables, as when a command is run by hand, the flags vanish.
JUNIT_FLAGS = {
    "vitest": '${CANARYONE_JUNIT_FILE:+--reporter=default --reporter="${CANARYONE_VITEST_REPORTER:-junit}" '
    '--outputFile.junit="$CANARYONE_JUNIT_FILE"}',
    "jest": '${CANARYONE_JEST_REPORTER:+--reporters=default --reporters="$CANARYONE_JEST_REPORTER"}',
    "node": "${CANARYONE_JUNIT_FILE:+--test-reporter=spec --test-reporter-destination=stdout "
    '--test-reporter="${CANARYONE_NODE_REPORTER:-junit}" '
    '--test-reporter-destination="$CANARYONE_JUNIT_FILE"}',
}

REPORTER_VARIABLES = {
    f"CANARYONE_{name.partition('.')[0].upper()}_REPORTER": str(Path(__file__).with_name(name))
    for name in ("vitest.mjs", "jest.cjs", "node.cjs")
}
"""For every `run` task, beside `CANARYONE_JUNIT_FILE`."""
