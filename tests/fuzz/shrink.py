"""Cuts a failing case down, for as long as it fails in the same way."""

import ast
import signal
import time
import warnings

from syclone import kernel_api

from .compare import PRELUDE, Undefined, compare
from .generate import Case


def shrink(case, mismatch, device, seconds):
    """Return a smaller case and its mismatch."""
    deadline = time.monotonic() + seconds
    devices = [device] if device else []

    def attempt(candidate):
        nonlocal case, mismatch
        try:
            with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
                found = compare(candidate, devices, simulate=_simulate_briefly)
        except (Undefined, SyntaxError):
            return False
        if found is None or found.kind != mismatch.kind:
            return False
        case, mismatch = candidate, found
        return True

    # Earlier launches matter only if the bug is in the choice among variants.
    if not attempt(Case(case.source, (case.launches[mismatch.launch],))):
        attempt(Case(case.source, case.launches[: mismatch.launch + 1]))
    progress = True
    while progress:
        progress = False
        for edits in (_statement_edits, _expression_edits, _parameter_edits):
            position = 0
            while time.monotonic() < deadline and (source := _edited(case.source, edits, position)):
                if attempt(Case(source, case.launches)):
                    progress = True
                else:
                    position += 1
    return case, mismatch


def reproducer(case, mismatch):
    """A script that makes the failing launches."""
    parameters = [argument.arg for argument in ast.parse(case.source).body[-1].args.args[1:]]
    lines = [*(f"# {line}" for line in str(mismatch).splitlines()), f"{PRELUDE}import syclone as sy", ""]
    lines.append(case.source.replace("def kernel(", "@sy.kernel(contract=False)\ndef kernel("))
    for script in case.launches:
        call = ", ".join(["kernel", "space", *parameters, f"device={mismatch.device!r}"])
        lines += ["", script, f"sy.call_kernel({call})"]
    return "\n".join(lines)


def _simulate_briefly(*args):
    """An edit can make a loop endless."""

    def give_up(*_):
        raise Undefined("too slow")

    previous = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, 3)
    try:
        kernel_api.call_kernel(*args)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def _edited(source, edits, position):
    """Apply the edit at `position`, or return `None` if there are not that many."""
    tree = ast.parse(source)
    for number, (holder, key, replacement) in enumerate(edits(tree)):
        if number == position:
            holder[key] = replacement
            return ast.unparse(ast.fix_missing_locations(tree)) + "\n"
    return None


def _statement_edits(tree):
    for node in ast.walk(tree):
        for field in ("body", "orelse"):
            block = getattr(node, field, None)
            if not isinstance(block, list):
                continue
            # Last first, since later statements use what earlier ones define.
            for k in reversed(range(len(block) - (node is tree))):
                if len(block) > 1 or field == "orelse":
                    yield block, slice(k, k + 1), []
                elif not isinstance(block[k], ast.Pass):
                    yield block, k, ast.Pass()
                if isinstance(block[k], ast.If | ast.For | ast.While):
                    yield block, slice(k, k + 1), block[k].body
                    if block[k].orelse:
                        yield block, slice(k, k + 1), block[k].orelse


def _expression_edits(tree):
    for node in ast.walk(tree):
        for field, value in ast.iter_fields(node):
            places = (
                [(value, k) for k in range(len(value))] if isinstance(value, list) else [(vars(node), field)]
            )
            for holder, key in places if field not in ("func", "decorator_list") else ():
                old = holder[key]
                is_read = isinstance(getattr(old, "ctx", ast.Load()), ast.Load)
                if isinstance(old, ast.expr) and is_read and not isinstance(old, ast.Constant):
                    yield holder, key, ast.Constant(1)
                    for child in ast.iter_child_nodes(old):
                        if isinstance(child, ast.expr) and child is not getattr(old, "func", None):
                            yield holder, key, child


def _parameter_edits(tree):
    kernel = tree.body[-1]
    used = {node.id for node in ast.walk(kernel) if isinstance(node, ast.Name)}
    for k, argument in enumerate(kernel.args.args):
        if k and argument.arg not in used:
            yield kernel.args.args, slice(k, k + 1), []
