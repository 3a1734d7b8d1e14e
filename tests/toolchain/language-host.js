// conda-forge packages Pulumi's engine without the Node language host. This one runs programs, and nothing else:
// it neither discovers plugins nor installs dependencies.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { join } from "node:path";
import { promisify } from "node:util";

/** The SDK's runner exits with this once it has logged the program's error itself. */
const ERROR_SHOWN = 32;

const fromSdk = createRequire(import.meta.resolve("@pulumi/pulumi"));
const { Server, ServerCredentials } = fromSdk("@grpc/grpc-js");
const { LanguageRuntimeService } = fromSdk("./proto/language_grpc_pb.js");
const language = fromSdk("./proto/language_pb.js");
const { PluginInfo } = fromSdk("./proto/plugin_pb.js");

async function runProgram(request) {
  const { info, configMap, configsecretkeysList, ...run } = request.toObject();
  const options = request.getInfo().getOptions()?.toJavaScript() ?? {};
  const runner = createRequire(join(info.programDirectory, "package.json")).resolve("@pulumi/pulumi/cmd/run");
  const args = [
    ...(options.nodeargs?.match(/\S+/g) ?? []),
    runner,
    `--engine=${process.argv.at(-1)}`,
    `--monitor=${run.monitorAddress}`,
    `--organization=${run.organization}`,
    `--project=${run.project}`,
    `--stack=${run.stack}`,
    `--root-directory=${info.rootDirectory}`,
    `--pwd=${info.programDirectory}`,
    `--parallel=${run.parallel}`,
    ...(run.dryrun ? ["--dry-run"] : []),
    info.entryPoint,
  ];
  const env = {
    ...process.env,
    PULUMI_CONFIG: JSON.stringify(Object.fromEntries(configMap)),
    PULUMI_CONFIG_SECRET_KEYS: JSON.stringify(configsecretkeysList),
    PULUMI_NODEJS_TYPESCRIPT: options.typescript === false ? undefined : "true",
    PULUMI_NODEJS_TSCONFIG_PATH: options.tsconfig,
  };
  const program = spawn(process.execPath, args, { env, stdio: ["ignore", "inherit", "inherit"] });
  const [code, signal] = await once(program, "exit");
  const failure = code === 0 || code === ERROR_SHOWN ? "" : `Program exited with ${signal ?? `code ${code}`}`;
  return new language.RunResponse().setBail(code === ERROR_SHOWN).setError(failure);
}

const unary = (handle) => (call, done) => handle(call.request).then((response) => done(null, response), done);

const host = new Server();
host.addService(LanguageRuntimeService, {
  getPluginInfo: unary(async () => new PluginInfo()),
  getRequiredPlugins: unary(async () => new language.GetRequiredPluginsResponse()),
  run: unary(runProgram),
});
console.log(String(await promisify(host.bindAsync).call(host, "127.0.0.1:0", ServerCredentials.createInsecure())));

// The engine holds the other end, so this is how a killed engine shows.
await once(process.stdin.resume(), "end");
process.exit();
