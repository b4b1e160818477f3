"""Edits a document's text so that it parses to a new value, and changes only the parts that differ."""

from typing import Any

from postrender.manifest.parse import Node
from postrender.manifest.scalars import inline, is_safe_unquoted


def splice(text: str, root: Node, value: Any) -> str:
    """The caller must check the result: some rare layouts, such as `? key`, come out wrong."""
    splicer = _Splicer(text)
    splicer.update(root, value, None, in_flow=False)
    if "&" in text and "*" in text:
        splicer.spell_out_stale_aliases(root)
    pieces = []
    done = 0
    for start, end, replacement in sorted(splicer.edits, key=lambda edit: edit[:2]):
        pieces += [text[done:start], replacement]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def block_lines(value: dict[str, Any] | list[Any]) -> list[str]:
    lines = []
    for key, child in value.items() if isinstance(value, dict) else ((None, item) for item in value):
        lead = "-" if key is None else (key if is_safe_unquoted(key) else inline(key)) + ":"
        if not _has_children(child):
            lines.append(f"{lead} {inline(child)}")
        elif key is None:
            first, *rest = block_lines(child)
            lines += [f"- {first}", *(f"  {line}" for line in rest)]
        else:
            lines += [lead, *(f"  {line}" for line in block_lines(child))]
    return lines


def _has_children(value: Any) -> bool:
    return isinstance(value, dict | list) and bool(value)


def _same(old: Any, new: Any) -> bool:
    return bool(old == new) and (type(new) is str or repr(old) == repr(new))  # to Python, 1 == 1.0 == True


class _Splicer:
    def __init__(self, text: str) -> None:
        self.text = text
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self.edits: list[tuple[int, int, str]] = []

    def update(self, node: Node, new: Any, key: Node | None, in_flow: bool) -> None:
        """Records the edits that turn the node into `new`. `key` is the node's key, if its parent is a mapping."""
        old = node.value
        if _same(old, new):
            return
        edited = False
        if node.style in ("block", "flow") and old and new and type(old) is type(new):
            edited = self.update_mapping(node, new) if isinstance(new, dict) else self.update_sequence(node, new)
        elif node.style == "|" and type(new) is str:
            edited = self.update_literal(node, new)
        if not edited:
            self.replace(node, new, key, in_flow)

    def update_mapping(self, node: Node, new: dict[str, Any]) -> bool:
        entries = node.entries()
        in_flow = node.style == "flow"
        # A key whose value comes from a merge has no entry of its own to edit, so a new value is added at the end.
        own = {key.value: (key, child) for key, child in entries if node.value.get(key.value, node) is child.value}
        removed = node.value.keys() - new.keys()
        if removed and (in_flow or any(key.value == "<<" for key, _ in entries)):
            return False
        for index, (key, child) in enumerate(entries):
            if key.value not in removed:
                continue
            if self.text[self.line_start(key.start) : key.start].strip():  # it shares its line with a dash
                if index + 1 == len(entries) or entries[index + 1][0].value in removed:
                    return False
                self.edits.append((key.start, entries[index + 1][0].start, ""))
            else:
                self.edits.append((self.line_start(key.start), self.next_line(child.end), ""))
        added = {}
        for name, value in new.items():
            if name in own:
                self.update(own[name][1], value, own[name][0], in_flow)
            elif name not in node.value or not _same(node.value[name], value):
                added[name] = value
        if added and in_flow:
            self.edits.append((entries[-1][1].end, entries[-1][1].end, ", " + inline(added)[1:-1]))
        elif added:
            self.insert_lines(self.next_line(node.end), self.column(entries[0][0].start), added)
        return True

    def update_sequence(self, node: Node, new: list[Any]) -> bool:
        items = node.children
        in_flow = node.style == "flow"
        if len(items) == len(new):
            for item, value in zip(items, new, strict=True):
                self.update(item, value, None, in_flow)
            return True
        dashes = [self.text.rfind("-", node.start, item.start) for item in items]
        if in_flow or self.text[self.line_start(dashes[0]) : dashes[0]].strip():
            return False
        shorter = min(len(items), len(new))
        head = tail = 0  # how many items at each end are unchanged
        while head < shorter and _same(items[head].value, new[head]):
            head += 1
        while head + tail < shorter and _same(items[-1 - tail].value, new[-1 - tail]):
            tail += 1
        at = self.next_line(items[head - 1].end) if head else self.line_start(dashes[0])
        self.insert_lines(at, self.column(dashes[0]), new[head : len(new) - tail])
        for index in range(head, len(items) - tail):
            self.edits.append((self.line_start(dashes[index]), self.next_line(items[index].end), ""))
        return True

    def update_literal(self, node: Node, new: str) -> bool:
        """Edits a `|` scalar line by line, so that a config file stays readable."""
        old_lines, new_lines = node.value.split("\n"), new.split("\n")
        changed = [(a, b) for a, b in zip(old_lines, new_lines, strict=False) if a != b]
        if len(old_lines) != len(new_lines) or not all(a.strip() and b.strip() for a, b in changed):
            return False
        at = self.next_line(node.start)
        for old_line, new_line in zip(old_lines, new_lines, strict=True):
            if old_line != new_line:
                end = at + len(self.text[at : self.next_line(at)].rstrip("\r\n"))
                self.edits.append((end - len(old_line), end, new_line))
            at = self.next_line(at)
        return True

    def replace(self, node: Node, new: Any, key: Node | None, in_flow: bool) -> None:
        is_empty = node.start == node.end
        if key and not in_flow and _has_children(new) and not (node.style == "flow" and node.children):
            self.edits.append((len(self.text[: node.start].rstrip()), node.end, ""))
            self.insert_lines(self.next_line(node.end), self.column(key.start) + 2, new)
        elif key and (is_empty or node.style == "block"):
            self.edits.append((key.end, node.end, ": " + inline(new)))
        else:
            self.edits.append((node.start, node.end, f" {inline(new)}" if is_empty else inline(new)))

    def spell_out_stale_aliases(self, root: Node) -> None:
        """Replaces each alias whose anchor was edited with its old value."""
        edits = list(self.edits)
        for alias in root.aliases():
            target = alias.children[0]
            reach = self.next_line(target.end) if target.style == "block" else target.end
            stale = any(start <= reach and end >= target.start for start, end, _ in edits)
            if stale and not any(start <= alias.start and alias.end <= end for start, end, _ in edits):
                self.edits.append((alias.start, alias.end, inline(alias.value)))

    def insert_lines(self, at: int, indent: int, value: dict[str, Any] | list[Any]) -> None:
        lines = [" " * indent + line for line in block_lines(value)]
        if at == len(self.text) and not self.text.endswith("\n"):
            self.edits.append((at, at, "".join(self.newline + line for line in lines)))
        else:
            self.edits.append((at, at, "".join(line + self.newline for line in lines)))

    def line_start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def next_line(self, offset: int) -> int:
        return self.text.find("\n", offset) + 1 or len(self.text)

    def column(self, offset: int) -> int:
        return offset - self.line_start(offset)
