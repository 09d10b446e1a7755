// Node.js loads this before each program that the command starts, and it does nothing in any but Qwen Code.
// Where Qwen's traces go to the user's collector, it adds each response's finish reason to our file too.
const script = fs.realpathSync(process.argv[1]);
const { name } = JSON.parse(fs.readFileSync(path.join(script, "../package.json"), "utf8"));
const program = name === "@qwen-code/qwen-code" && path.basename(script);
if (program === "cli-entry.js" && !env.NODE_OPTIONS?.includes(option)) {
  env.NODE_OPTIONS = `${env.NODE_OPTIONS ?? ""} ${option}`; // it starts cli.js with the real `node`
} else if (program === "cli.js") {
  leaveTheEnvironment();
  if (!process.execArgv.includes(__filename)) process.execArgv.push("--require", __filename); // for its restart
  if (env.QWEN_TELEMETRY_OUTFILE === file) followTheWrapper();
  if (env.QWEN_TELEMETRY_OUTFILE !== file) {
    const onApi = (api) => whenSet(api, "trace", watchProvider);
    whenSet(globalThis, Symbol.for("opentelemetry.js.api.1"), onApi);
  }
}

// Our variables were set before the wrapper ran. If it has turned on telemetry itself, ours must give way.
// If it has turned it off, nothing is to be sent, and with our file nothing is.
function followTheWrapper() {
  const { QWEN_TELEMETRY_ENABLED: enabled, QWEN_TELEMETRY_OTLP_ENDPOINT: endpoint = "" } = env;
  const changed = enabled === "true" || (enabled === "1" && endpoint !== earlierEndpoint);
  if (changed || process.argv.includes("--telemetry")) return delete env.QWEN_TELEMETRY_OUTFILE;
  env.QWEN_TELEMETRY_ENABLED = "1";
  process.argv = process.argv.filter((word) => word !== "--no-telemetry");
}

function whenSet(owner, key, listener) {
  const set = (value) => {
    Object.defineProperty(owner, key, { value, writable: true, enumerable: true, configurable: true });
    quietly(() => listener(value));
  };
  Object.defineProperty(owner, key, { set, configurable: true });
}

function watchProvider(provider) {
  const watched = new WeakSet();
  after(provider, "getTracer", (tracer) => {
    if (!watched.has(tracer)) after(tracer, "startSpan", watchSpan);
    watched.add(tracer);
  });
}

function watchSpan(span, _name, options) {
  const prompt = options?.attributes?.["qwen-code.prompt_id"];
  if (!prompt) return;
  after(span, "setAttributes", (_span, { finish_reason }) => {
    const attributes = { "qwen-code.prompt_id": prompt, finish_reason };
    if (finish_reason) fs.appendFileSync(file, `${JSON.stringify({ attributes }, null, 2)}\n`);
  });
}

function after(owner, method, listener) {
  const original = owner[method];
  owner[method] = function (...given) {
    const result = original.apply(this, given);
    quietly(() => listener(result, ...given));
    return result;
  };
}

function quietly(work) {
  try {
    work();
  } catch {}
}
