"""A program on the Python Agent SDK. It takes a plan as JSON, and prints what it saw. See test_sdk.py."""

import asyncio
import json
import sys

import claude_agent_sdk as sdk

plan = json.loads(sys.argv[1])
seen = {"messages": [], "results": [], "hooks": [], "asked": [], "noted": [], "error": None}
time_to_interrupt = asyncio.Event()


def cue(text):
    if plan.get("interrupt") and plan["interrupt"] in text:
        time_to_interrupt.set()


async def hook(event, call, context):
    seen["hooks"].append(event.get("tool_input", {}).get("command") or event["hook_event_name"])
    return {}


async def can_use_tool(name, arguments, context):
    seen["asked"].append(arguments.get("command") or name)
    cue(seen["asked"][-1])
    return sdk.PermissionResultAllow(updated_input=arguments)


@sdk.tool("note", "Takes a note.", {"text": str})
async def note(arguments):
    seen["noted"].append(arguments["text"])
    return {"content": [{"type": "text", "text": "Noted."}]}


def see(message):
    if isinstance(message, sdk.ResultMessage):
        fields = ("result", "is_error", "num_turns", "session_id", "total_cost_usd", "errors")
        seen["results"].append({name: getattr(message, name) for name in fields})
    elif isinstance(message, sdk.AssistantMessage):
        seen["messages"].append("error" if message.error else "assistant")
    else:
        seen["messages"].append(getattr(message, "subtype", None) or type(message).__name__[:-7].lower())


async def interrupt(client):
    await time_to_interrupt.wait()
    await client.interrupt()


async def converse(common):
    options = sdk.ClaudeAgentOptions(
        **common,
        permission_mode="default",
        can_use_tool=can_use_tool,
        hooks={name: [sdk.HookMatcher(hooks=[hook])] for name in ("PreToolUse", "Stop")},
        mcp_servers={"own": sdk.create_sdk_mcp_server("own", tools=[note])},
    )
    async with sdk.ClaudeSDKClient(options) as client:
        if model := plan.get("model"):
            await client.set_model(model)
        interrupting = asyncio.create_task(interrupt(client))
        for prompt in plan["turns"]:
            await client.query(prompt)
            async for message in client.receive_response():
                see(message)
        interrupting.cancel()


async def main():
    common = {"cli_path": plan["program"], "stderr": cue, "max_turns": plan.get("max_turns")}
    try:
        if "turns" in plan:
            await converse(common)
        else:
            options = sdk.ClaudeAgentOptions(**common, allowed_tools=["Bash"])
            async for message in sdk.query(prompt="What is the answer?", options=options):
                see(message)
    except sdk.ClaudeSDKError as error:
        seen["error"] = str(error)
    print(json.dumps(seen))


asyncio.run(main())
