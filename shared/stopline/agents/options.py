"""An agent's arguments, parsed far enough to change a few and leave the rest as they were typed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Grammar(NamedTuple):
    """Option names, separated by spaces. One in no list takes the next word unless that is an option."""

    switches: str = ""
    valued: str = ""
    optional: str = ""
    variadic: str = ""
    yargs: bool = False  # a switch is turned off by `--no-switch`, `--switch=false` or `--switch false`


class Option(NamedTuple):
    """An option with its values. Without a name it is a positional argument, or the `--` before some."""

    name: str
    values: tuple[str, ...]
    words: tuple[str, ...]
    guessed: bool = False  # we don't know it, so its value may really be a positional
    off: bool = False


END = Option("", (), ("--",))


class Options(tuple[Option, ...]):
    __slots__ = ()

    @classmethod
    def parse(cls, arguments: Sequence[str], grammar: Grammar) -> "Options":
        return cls(_parse(list(reversed(arguments)), grammar))

    @property
    def positionals(self) -> list[str]:
        return [value for option in self if not option.name for value in option.values]

    def has(self, *names: str) -> bool:
        last = {option.name: option for option in self._named(names)}
        return any(not option.off for option in last.values())

    def values(self, *names: str) -> list[str]:
        return [value for option in self._named(names) for value in option.values]

    def value(self, *names: str) -> str | None:
        return next(reversed(self.values(*names)), None)

    def without(self, *names: str, positionals: bool = True) -> "Options":
        named = self._named(names)
        return Options(option for option in self if option not in named and (option.name or positionals))

    def plus(self, name: str, *values: str) -> "Options":
        at = self.index(END) if END in self else len(self)
        return Options((*self[:at], _option(name, *values), *self[at:]))

    def replacing(self, names: Sequence[str], name: str, *values: str) -> "Options":
        """In place where it can, or a list of values before it would run on into the words after it."""
        if not (named := self._named(names)):
            return self.plus(name, *values)
        return Options(_option(name, *values) if option in named else option for option in self)

    def words(self) -> list[str]:
        return [word for option in self for word in option.words]

    def _named(self, names: Sequence[str]) -> list[Option]:
        keys = set(map(_key, names))
        return [option for option in self if option.name in keys]


def _key(name: str) -> str:
    """`--allowedTools` is `--allowed-tools`."""
    return "--" + name.replace("-", "").lower() if name.startswith("--") else name


def _keys(names: str) -> set[str]:
    return set(map(_key, names.split()))


def _option(name: str, *values: str) -> Option:
    return Option(_key(name), values, (name, *values))


def _is_option(word: str) -> bool:
    return word.startswith("-") and word[1:2] not in ("", " ")


def _yargs_switch(word: str, stack: list[str], switches: set[str]) -> Option | None:
    name, assigned, value = word.partition("=")
    if (key := _key(name)) in switches:
        if assigned:
            return Option(key, (), (word,), off=value != "true")
        if stack and stack[-1] in ("true", "false"):
            value = stack.pop()
            return Option(key, (), (word, value), off=value == "false")
    elif word.startswith("--no-") and (key := _key(word.replace("no-", "", 1))) in switches:
        return Option(key, (), (word,), off=True)
    return None


def _parse(stack: list[str], grammar: Grammar) -> Iterator[Option]:
    switches, valued = _keys(grammar.switches), _keys(grammar.valued)
    optional, variadic = _keys(grammar.optional), _keys(grammar.variadic)
    while stack:
        word = stack.pop()
        if word == "--":
            yield END
            yield from (Option("", (rest,), (rest,)) for rest in reversed(stack))
            return
        if not _is_option(word):
            yield Option("", (word,), (word,))
        elif grammar.yargs and (switch := _yargs_switch(word, stack, switches)):
            yield switch
        elif word.startswith("--") and "=" in word:
            name, _, value = word.partition("=")
            yield Option(_key(name), (value,), (word,))
        elif len(word) > 2 and word[1] != "-":
            if word[:2] in switches and word[2].isalpha():
                stack += [f"-{word[2:]}", word[:2]]
            else:
                yield Option(word[:2], (word[2:].removeprefix("="),), (word,))
        else:
            key = _key(word)
            values: list[str] = []
            most = 0 if key in switches else len(stack) if key in variadic else 1
            while stack and len(values) < most and (key in valued or not _is_option(stack[-1])):
                values.append(stack.pop())
            known = key in valued or key in optional or key in variadic
            yield Option(key, tuple(values), (word, *values), guessed=bool(values) and not known)
