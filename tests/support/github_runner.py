"""How GitHub's runner reads a step: its log's workflow commands, and its file of outputs."""

import re

_COMMANDS = {
    "add-mask",
    "add-path",
    "error",
    "group",
    "notice",
    "set-env",
    "set-output",
    "stop-commands",
    "warning",
}


def obeyed_commands(log):
    """The (name, data) of each command that would take effect, and whether commands are left stopped."""
    obeyed, resume = [], None
    for line in re.split(r"\r\n?|\n", log):
        forms = (re.match(r"\s*::(\S+?)(?: .*?)?::(.*)", line), re.search(r"##\[([^ \]]+)[^\]]*\](.*)", line))
        name, data = next(
            (form.groups() for form in forms if form and form[1] in {*_COMMANDS, resume}), (None, None)
        )
        if name is None:
            continue
        if resume:
            resume = None if name == resume else resume
        elif name == "stop-commands":
            resume = data
        else:
            obeyed.append((name, data))
    return obeyed, resume is not None


def read_outputs(path):
    outputs = {}
    lines = iter(path.read_bytes().decode().split("\n"))
    for line in filter(None, lines):
        name, form, rest = re.fullmatch(r"(.+?)(=|<<)(.*)", line).groups()
        outputs[name] = rest if form == "=" else "\n".join(iter(lines.__next__, rest))
    return outputs
