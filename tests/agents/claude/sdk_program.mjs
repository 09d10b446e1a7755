// A program on the TypeScript Agent SDK. It takes a plan as JSON, and prints what it saw. See test_sdk.py.
import { createSdkMcpServer, query, tool } from "@anthropic-ai/claude-agent-sdk";
import { z } from "zod";

const plan = JSON.parse(process.argv[2]);
const seen = { messages: [], results: [], hooks: [], asked: [], noted: [], error: null };
let session, interrupted, turnEnded;

function cue(text) {
  if (plan.interrupt && text.includes(plan.interrupt)) interrupted ??= session.interrupt();
}

async function hook(event) {
  seen.hooks.push(event.tool_input?.command ?? event.hook_event_name);
  return {};
}

async function canUseTool(name, input) {
  seen.asked.push(input.command ?? name);
  cue(seen.asked.at(-1));
  return { behavior: "allow", updatedInput: input };
}

const note = tool("note", "Takes a note.", { text: z.string() }, async ({ text }) => {
  seen.noted.push(text);
  return { content: [{ type: "text", text: "Noted." }] };
});

async function* turns() {
  await null; // until `session` is set
  await session.initializationResult();
  if (plan.model) await session.setModel(plan.model);
  for (const content of plan.turns) {
    const ended = new Promise((resolve) => (turnEnded = resolve));
    yield { type: "user", message: { role: "user", content }, parent_tool_use_id: null };
    await ended;
  }
}

const common = { pathToClaudeCodeExecutable: plan.program, stderr: cue, maxTurns: plan.max_turns };
const conversing = {
  permissionMode: "default",
  canUseTool,
  hooks: { PreToolUse: [{ hooks: [hook] }], Stop: [{ hooks: [hook] }] },
  mcpServers: { own: createSdkMcpServer({ name: "own", tools: [note] }) },
};
try {
  session = plan.turns
    ? query({ prompt: turns(), options: { ...common, ...conversing } })
    : query({ prompt: "What is the answer?", options: { ...common, allowedTools: ["Bash"] } });
  for await (const message of session) {
    if (message.type === "result") {
      const { result = null, is_error, num_turns, session_id, total_cost_usd, errors = null } = message;
      seen.results.push({ result, is_error, num_turns, session_id, total_cost_usd, errors });
      turnEnded?.();
    } else {
      seen.messages.push(message.error ? "error" : (message.subtype ?? message.type));
    }
  }
} catch (error) {
  seen.error = error.message;
}
console.log(JSON.stringify(seen));
