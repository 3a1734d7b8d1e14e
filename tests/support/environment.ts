import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";

export const CHECKOUT = join(import.meta.dirname, "../..");

const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);

function hasCompletePulumi(folder: string) {
  const engine = join(folder, "pulumi");
  return existsSync(engine) && existsSync(join(dirname(realpathSync(engine)), "pulumi-language-nodejs"));
}

/**
 * An environment in which `pulumi` keeps its state and its home in `dir`, and makes no call to the internet. A
 * complete Pulumi on PATH is preferred to the toolchain's, and the caller's own Pulumi settings are left out.
 */
export function pulumiEnvironment(dir: string): NodeJS.ProcessEnv {
  const [state, temporary] = [join(dir, "state"), join(dir, "tmp")];
  for (const folder of [state, temporary]) mkdirSync(folder, { recursive: true });
  const first = [folders.find(hasCompletePulumi) ?? [], join(CHECKOUT, ".toolchain/bin")].flat();
  return {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("PULUMI_"))),
    PATH: [...first, ...folders].join(delimiter),
    // Pulumi's ts-node and its Kubernetes provider leave files there.
    TMPDIR: temporary,
    PULUMI_BACKEND_URL: pathToFileURL(state).href,
    PULUMI_HOME: join(dir, "home"),
    PULUMI_CONFIG_PASSPHRASE: "sandbox",
    PULUMI_SKIP_UPDATE_CHECK: "true",
    PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
  };
}
