import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import { dirname, relative, resolve, sep } from "node:path";
import typescript from "typescript-eslint";

const CORE = ["sdk/spec", "sdk/engine", "sdk/runtime"];

/** What each folder may import besides itself. The first entry that holds a file applies to it. */
const LAYERS = {
  "sdk/spec": [],
  "sdk/engine": ["sdk/spec"],
  "sdk/manifests": ["sdk/spec"],
  "sdk/runtime": CORE,
  "sdk/kubernetes": CORE,
  "sdk/clouds": CORE,
  "sdk/simulator": CORE,
  sdk: [],
  components: ["sdk"],
  policies: ["sdk"],
};

const pathOf = (file) => relative(import.meta.dirname, file).replaceAll(sep, "/");
const within = (path) => (folder) => path.startsWith(`${folder}/`);

/** Resolves each path, which patterns on the import's text cannot do, and covers `import()` too. */
const importsPointOneWay = {
  create({ filename, report }) {
    const layer = Object.keys(LAYERS).find(within(pathOf(filename)));
    if (!layer) return {};
    const allowed = [...new Set([layer, ...LAYERS[layer]])];
    return {
      "ImportDeclaration, ImportExpression, ExportAllDeclaration, ExportNamedDeclaration, TSImportType"({ source }) {
        if (typeof source?.value !== "string" || !source.value.startsWith(".")) return;
        if (allowed.some(within(pathOf(resolve(dirname(filename), source.value))))) return;
        report({ node: source, message: `${layer} may import only from ${allowed.join(", ")}.` });
      },
    };
  },
};

const NODE_GLOBALS = ["console", "process", "Buffer", "URL", "performance", "setTimeout", "clearTimeout"];
const IMPURE = "Decisions are pure: the runtime does the I/O, and passes in the time and any random value.";

export default defineConfig(
  globalIgnores(["**/dist/", ".toolchain/", "**/.sandbox/"]),
  js.configs.recommended,
  typescript.configs.recommended,
  {
    languageOptions: { globals: Object.fromEntries(NODE_GLOBALS.map((name) => [name, "readonly"])) },
    plugins: { local: { rules: { "imports-point-one-way": importsPointOneWay } } },
    rules: {
      "local/imports-point-one-way": "error",
      "@typescript-eslint/no-unused-vars": ["error", { argsIgnorePattern: "^_", ignoreRestSiblings: true }],
      eqeqeq: ["error", "smart"],
    },
  },
  {
    files: ["sdk/engine/**"],
    rules: {
      "no-restricted-imports": ["error", { patterns: [{ regex: "^node:(?!util$)|^@|^undici$", message: IMPURE }] }],
      "no-restricted-globals": [
        "error",
        ...["console", "process", "fetch", "crypto", "performance", "setTimeout", "setInterval"].map((name) => ({
          name,
          message: IMPURE,
        })),
      ],
      "no-restricted-syntax": [
        "error",
        ...[
          "AwaitExpression",
          "NewExpression[callee.name='Date'][arguments.length=0]",
          "MemberExpression[object.name='Date'][property.name='now']",
          "MemberExpression[object.name='Math'][property.name='random']",
        ].map((selector) => ({ selector, message: IMPURE })),
      ],
    },
  },
);
