"""The site's generated pages: the README, the reference, and the repository's files that pages link to."""

import posixpath
import re
import textwrap
from pathlib import Path

import griffe
import typer
from mkdocs.structure.files import File

from stoker.cli import build

ROOT = Path(__file__).resolve().parents[1]
MODULES = ["stoker", "transforms", "geometry", "torch", "keras", "tensorflow", "doctor", "train", "train.keras"]
#: These have no underscore, because stoker's other packages or other libraries use them, but they are not public.
INTERNAL = re.compile(
    r"Dataset\.tree|Loader\.(engine|sampler|batch_sampler)|DataLoader\.worker_init_fn"
    r"|(Feed|TrainerMixin|Checkpoint)\..*|.*\.class_column"
)
WIDTH = 90
LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#]+")


def on_files(files, config):
    package = griffe.load("stoker", search_paths=[ROOT / "src"])
    pages = {f"reference/{name}.md": reference(package, name) for name in MODULES}
    pages["reference/commands.md"] = commands()
    waiting = ["README.md", "examples/README.md", *(f"docs/{file.src_uri}" for file in files.documentation_pages())]
    while waiting:
        path = waiting.pop()
        if place_of(path) not in pages:
            pages[place_of(path)] = page_of(path, waiting)
    for place, text in pages.items():
        if written := files.get_file_from_path(place):
            files.remove(written)
        files.append(File.generated(config, place, content=text))
    return files


def place_of(path):
    """Where a file of the repository lies on the site."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return "index.md" if path == "README.md" else f"source/{path.removesuffix('.md')}.md"


def page_of(path, linked):
    """A file as a page, with its links leading within the site. Their targets are added to `linked`."""
    text = (ROOT / path).read_text(encoding="utf-8")
    if not path.endswith(".md"):
        return f"# {path}\n\n````\n{text}````\n"

    def relink(match):
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), match[0]))
        if not target.endswith(".png"):
            linked.append(target)
        return posixpath.relpath(place_of(target), posixpath.dirname(place_of(path)) or ".")

    return LINK.sub(relink, text)


def reference(package, name):
    module = package if name == "stoker" else package[name]
    members = [(f"{module.path}.{member}", module[member]) for member in module.exports]
    entries = [entry(*pair, "##") for pair in members if not pair[1].is_module]
    return "\n\n".join([f"# {module.path}", markdown(module.docstring.value), *entries])


def entry(name, member, level):
    parts = [f"{level} {name}"]
    if member.is_function or (member.is_class and member.parameters):
        parts.append(f"```\n{signature(member)}\n```")
    if member.docstring:
        parts.append(markdown(member.docstring.value))
    for own in member.all_members.values() if member.is_class else ():
        if is_listed(member.name, own):
            parts.append(entry(f"{member.name}.{own.name}", own, "###"))
    return "\n\n".join(parts)


def signature(member):
    """The call, with a line for each argument if it is too long for one."""
    text = member.signature().replace("(self, ", "(").replace("(self)", "()")
    if len(text) <= WIDTH:
        return text
    names = "|".join(parameter.name for parameter in member.parameters)
    return re.sub(rf"(?:(?<=^{member.name}\()|(?<=,) )(?=[*/]|(?:{names})\b[:=,)])", "\n    ", text)


def is_listed(owner, member):
    """Fields are in the class's signature, and the protocols' methods are described once, with the protocol."""
    if member.name.startswith("_") or INTERNAL.fullmatch(f"{owner}.{member.name}"):
        return False
    if member.name in ("bind", "plan"):
        return owner in ("Step", "Order")
    if member.inherited and member.final_target.parent.name in ("Record", "Kind"):
        return False
    return member.docstring or member.is_function or "property" in member.labels


def markdown(docstring):
    """A docstring with its examples as code, and each section, such as `Args:`, as a list."""
    text = re.sub(r"(?m)^>>>.*(\n.+)*", r"```\n\g<0>\n```", docstring)
    return re.sub(r"(?m)^(Args|Attributes|Raises):((?:\n+ +.+)+)", section, text)


def section(match):
    items = []
    for item in re.split(r"\n(?=\S)", textwrap.dedent(match[2]).strip()):
        names, _, meaning = " ".join(item.split()).partition(": ")
        items.append(f"- `{names}`: {meaning}")
    return "\n".join([f"\n**{match[1].replace('Args', 'Arguments')}**\n", *items, ""])


def commands():
    lines = ["# Commands"]
    for name, command in subcommands("stoker", typer.main.get_command(build())):
        lines += [f"\n## {name}\n\n{command.help}\n\n| Argument | Default | Meaning |\n|---|---|---|"]
        for each in command.params:
            default = "" if each.default is None or each.default is False else each.default
            lines.append(f"| `{', '.join(each.opts + each.secondary_opts)}` | {default} | {each.help or ''} |")
    return "\n".join(lines)


def subcommands(prefix, group):
    for name, command in sorted(getattr(group, "commands", {}).items()):
        yield f"{prefix} {name}", command
        yield from subcommands(f"{prefix} {name}", command)
