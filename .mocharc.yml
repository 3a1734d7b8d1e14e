node-option:
  - import=tsx
  # Otherwise mocha loads tests with `require`, and whatever they `import()` gets a second copy of every module.
  - no-experimental-require-module
require: [tests/support/hooks.ts]
extension: [test.ts]
# A bound on a hang, and not an assertion about speed.
timeout: 3m
slow: 1m
