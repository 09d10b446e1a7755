"""An agent's command line, as typed and as its settings files change it."""

from stopline.agents.catalog import spec_of
from stopline.agents.command import invocation
from stopline.agents.console import Console


def line(agent, words):
    return spec_of(agent).command_line(words.split())


def form_with(folder, agent, words, files, **environment):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace("WORK", str(folder / "work")))
    environment = {"HOME": "home", **environment}
    environment = {
        name: value if "TRUST" in name else str(folder / value) for name, value in environment.items()
    }
    options = spec_of(agent).with_settings(line(agent, words).options, str(folder / "work"), environment)
    return spec_of(agent).command_line(options.words()).form


def command_agent(argv, agent=None, environment=None, **needs):
    return invocation(argv, agent, None, environment or {}, False, Console(False)).build(**needs)
