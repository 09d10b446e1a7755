// Bun loads this into the private `opencode serve` before OpenCode's own code.
// Tools and MCP servers get a copy of process.env. Once the server has read its password, this puts back
// the variables as the user had them: STOPLINE_RESTORE maps each name to its value, or to null.
const log = console.log;

console.log = (...words) => {
  if (String(words[0]).includes("listening on")) {
    console.log = log;
    for (const [name, value] of Object.entries(JSON.parse(process.env.STOPLINE_RESTORE ?? "{}"))) {
      if (value === null) delete process.env[name];
      else process.env[name] = value;
    }
  }
  log(...words);
};
