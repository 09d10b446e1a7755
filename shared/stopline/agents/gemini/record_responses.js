// Node.js loads this before each program that a wrapper starts, and it does nothing in any but Gemini.
// A wrapper cannot be started again without the flag, so its Gemini must be seen to take it.
const script = fs.realpathSync(process.argv[1]), folder = path.dirname(script);
if (path.basename(script) === "gemini.js") {
  leaveTheEnvironment();
  const at = process.execArgv.indexOf(path.join(launchers, "node")); // Gemini starts itself again with these
  if (at > 0) process.execArgv.splice(at - 1, 2);
  fs.accessSync(file, fs.constants.W_OK);
  const takesIt = (name) =>
    name.startsWith("gemini") && fs.readFileSync(path.join(folder, name)).includes('"record-responses"');
  const rulesItOut = (word) => subcommands.includes(word) || /^--record-?responses/i.test(word);
  if (!process.argv.some(rulesItOut) && fs.readdirSync(folder).some(takesIt))
    process.argv.splice(2, 0, "--record-responses", file);
}
