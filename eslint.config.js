import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import { createTypeScriptImportResolver } from "eslint-import-resolver-typescript";
import { importX } from "eslint-plugin-import-x";
import typescript from "typescript-eslint";
import { architecture } from "./tests/toolchain/architecture.js";

const NODE_GLOBALS = ["console", "process", "Buffer", "URL", "performance", "setTimeout", "clearTimeout"];
const IMPURE = "Decisions are pure: the runtime does the I/O, and passes in the time and any random value.";

const QUESTION = "/^(is|has|may|can)[A-Z]/";
const EFFECT = "/^(wait|emit|emitOnce|perform|latest|latch|revisit|wakeSoon|startTimer|trackOutcome|await[A-Z].*)$/";
const questions = `:matches(FunctionDeclaration[id.name=${QUESTION}], VariableDeclarator[id.name=${QUESTION}][init.type="ArrowFunctionExpression"])`;

const PLAIN = [
  {
    selector: "UnaryExpression[operator='void'] > AssignmentExpression",
    message: "Write the assignment as a statement.",
  },
  {
    selector:
      "CallExpression[callee.name='Number'] > :matches(BinaryExpression[operator=/^(=|!|<|>)/], UnaryExpression[operator='!'])",
    message: "Write `condition ? 1 : 0`.",
  },
];

const STRATEGY_NAMES = {
  selector: "Literal[value=/^(surge|(autoscaled )?blue-green|short-lived)$/]:not(Property > Literal.key)",
  message: "Ask the strategy's rules, in `engine/rollout/strategies/rules.ts`, and do not compare its name.",
};

const PURE = [
  ...[
    "AwaitExpression",
    "NewExpression[callee.name='Date'][arguments.length=0]",
    "MemberExpression[object.name='Date'][property.name='now']",
    "MemberExpression[object.name='Math'][property.name='random']",
  ].map((selector) => ({ selector, message: IMPURE })),
  {
    selector: `${questions} CallExpression:matches([callee.property.name=${EFFECT}], [callee.name=${EFFECT}])`,
    message: "A function that is named as a question changes nothing. Name it with a verb, such as `await`.",
  },
];

export default defineConfig(
  globalIgnores(["**/dist/", ".toolchain/", "**/.sandbox/"]),
  js.configs.recommended,
  typescript.configs.recommended,
  {
    languageOptions: { globals: Object.fromEntries(NODE_GLOBALS.map((name) => [name, "readonly"])) },
    plugins: { architecture, "import-x": importX },
    settings: {
      "import-x/resolver-next": [createTypeScriptImportResolver()],
      "import-x/extensions": [".ts"],
      "import-x/parsers": { "@typescript-eslint/parser": [".ts"] },
    },
    rules: {
      "architecture/imports-point-one-way": "error",
      "import-x/no-cycle": ["error", { ignoreExternal: true }],
      "@typescript-eslint/no-unused-vars": ["error", { argsIgnorePattern: "^_", ignoreRestSiblings: true }],
      eqeqeq: ["error", "smart"],
      "no-useless-rename": "error",
      "object-shorthand": "error",
    },
  },
  {
    files: ["**/*.ts"],
    languageOptions: { parserOptions: { project: "tests/tsconfig.json", tsconfigRootDir: import.meta.dirname } },
    // A test that drops a promise asserts nothing.
    rules: { "@typescript-eslint/no-floating-promises": "error" },
  },
  {
    files: ["{sdk,components,policies}/**/*.ts"],
    extends: [typescript.configs.recommendedTypeCheckedOnly],
    rules: {
      // An `async` function with no `await` is how an adapter in memory meets an asynchronous port.
      "@typescript-eslint/require-await": "off",
      // The ports are closures, and none uses `this`.
      "@typescript-eslint/unbound-method": "off",
      // What has been caught is thrown again as it is.
      "@typescript-eslint/only-throw-error": ["error", { allowThrowingUnknown: true }],
      "no-sequences": ["error", { allowInParentheses: false }],
      "no-restricted-syntax": ["error", ...PLAIN, STRATEGY_NAMES],
    },
  },
  {
    files: ["sdk/engine/**"],
    rules: {
      "architecture/one-writer": "error",
      "no-restricted-imports": ["error", { patterns: [{ regex: "^node:(?!util$)|^@|^undici$", message: IMPURE }] }],
      "no-restricted-globals": [
        "error",
        ...["console", "process", "fetch", "crypto", "performance", "setTimeout", "setInterval"].map((name) => ({
          name,
          message: IMPURE,
        })),
      ],
      "no-restricted-syntax": ["error", ...PLAIN, ...PURE, STRATEGY_NAMES],
    },
  },
  {
    files: ["sdk/engine/rollout/strategies/**", "sdk/engine/model/pool-record.ts"],
    rules: { "no-restricted-syntax": ["error", ...PLAIN, ...PURE] },
  },
);
