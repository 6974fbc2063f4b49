"""Finds calls that TensorFlow 1.15.5 accepts, from its signatures, and records its answers.

    python search.py JOURNAL    # With TensorFlow 1.15.5. Writes calls.tsv and uncalled.tsv.

For each name it tries arguments that suit the parameters' names until a call runs. Then it varies
each optional argument, leaves the batch size open, and asks for gradients. `written.txt` has the
calls that trying does not find. JOURNAL keeps every attempt, so a second search is quick, and one
that a bad argument crashed goes on after that call.
"""

import inspect
import itertools
import json
import os
import pathlib
import random
import re
import signal
import sys

import calls
import signatures
import tensorflow as tf

HERE = pathlib.Path(__file__).resolve().parent

NOT_CALLED = {
    "reaches a network or a cluster": r"""keras\.(datasets|utils\.get_file|callbacks\.Remote)|
        .*decode_predictions|distribute\.|train\.(Server|Supervisor|.*Session|.*Sync)|
        .*(Rpc|Collective|Nccl|Send|Recv|Sql|create_local_cluster)|.*Session$""",
    "needs a TPU or a GPU": r".*(tpu|TPU|[Cc]u[dD][nN][nN]|[Ii]nfeed|[Oo]utfeed|multi_gpu)",
    "changes the process or its files": r"""(app|flags|logging|gfile|io\.gfile|config|test|
        sysconfig|resource_loader|profiler|user_ops|keras\.mixed_precision)\.|(en|dis)able_|load_|
        .*[rR]egister|.*(Abort|WriteFile|write_|Save|MergeV2|Dump|Snapshot|Debug|Cache|Writer|LMDB)|
        .*(set_|clear_session|reset_|manual_var|mixed_precision_graph|output_all|_checkpoint)|
        Print|print|raw_ops\.Print|.*print_tensor|.*(save_|plot_model|Enqueuer|terminate_)|
        train\.(basic_train|checkpoints_it|checkpoint_ex|Looper|generate_check|start_queue)|Graph$""",
    "has recorded cases of its own": r"estimator\.|keras\.estimator",
    "reads the clock": r"(raw_ops.)?[tT]imestamp",
    "gives an address, or memory as it finds it": r"""raw_ops\.(Empty$|FakeParam|NonDeterministic|
        TemporaryVariable|GetSessionHandle|.*ConditionalAccumulator|WholeFileReader)""",
    "converts programs": r"(lite|autograph|xla)\.",
}
RECEIVERS = {
    "data.Dataset": "ds()",
    "RaggedTensor": "rag()",
    "TensorShape": "tf.TensorShape([2,None])",
    "Dimension": "tf.Dimension(4)",
    "TensorArray": "tf.TensorArray(tf.float32,2).unstack(f(2,3))",
    "Variable": "v(2,3)",
    "DType": "tf.float32",
    "distributions.Distribution": "tf.distributions.Normal(f(3),p(3))",
    "linalg.LinearOperator": "tf.linalg.LinearOperatorFullMatrix(spd())",
}
# N stands for the number of spatial dimensions, IMAGE and KERNEL for shapes that have as many.
ANY = """f(2,3) f(IMAGE) spd() i(2,3) m(2,3) s() 2 c(2,4) sp() f(3) f(2,3,3) [f(2,3),f(2,3)] 0.5
    i(3) a(2,3) u(4,4,3) ds() 'x' v(2,3) j(2) 1 [2,3] rag() tf.float32""".split()  # noqa: SIM905
LAYER_INPUTS = """f(IMAGE) f(2,3,3) f(2,3) i(2,3) [f(2,3,3),f(2,3,3)] f(1,2,4,4,2)
    f(2,3),[f(2,2),f(2,2)] f(2,3),[f(2,2)] f(2,3),f(2,2)""".split()  # noqa: SIM905


def table(text):
    """From lines of `names: values`."""
    rows = [line.split(":", 1) for line in text.splitlines() if line and line[0] != "#"]
    return {name: values.split() for names, values in rows for name in names.split()}


ARGUMENTS = table((HERE / "arguments.txt").read_text())
# Optional in a signature, so that another name can stand in, but needed.
NEEDED = {"filter", "filters", "strides", "padding", "input", "labels", "logits", "ksize", "size"}
NEEDED |= {"out_backprop", "output_shape", "value", "rate", "rates", "targets", "block_size"}


class Journal(dict):
    """Each call's answer, or `None` for one that failed."""

    def __init__(self, path):
        self.file = open(path, "a+", buffering=1)  # noqa: SIM115
        self.file.seek(0)
        super().__init__(json.loads(line) for line in self.file)

    def __missing__(self, call):
        print(json.dumps([call, None]), file=self.file)
        self[call] = None
        signal.alarm(10)
        try:
            given = calls.Inputs()
            first = calls.answer(call, given)
            second = first if given.is_repeatable else calls.answer(call, calls.Inputs())
        except Exception:
            return None
        finally:
            signal.alarm(0)
        if first != second:  # Unseeded: only dtypes and shapes count.
            first, second = (calls.NUMBER.sub("<? ?>", each) for each in (first, second))
        if first == second and len(first) < 1500:
            self[call] = first
            print(json.dumps([call, first]), file=self.file)
        return self[call]


def spelled(text, rank):
    sizes = {"IMAGE": [2, *[4] * rank, 3], "KERNEL": [*[2] * rank, 3, 3]}
    sizes.update(ONES=[1] * (rank + 2), WINDOW=[1, *[2] * rank, 1], TWOS=[2] * rank, N=[rank])
    for word, numbers in sizes.items():
        text = re.sub(rf"\b{word}\b", ",".join(map(str, numbers)), text)
    return text


def argument_lists(parameters, by_name, budget):
    """Likely arguments first, and then random ones."""
    required = [p for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    required += [p for p in parameters if p.default is p.empty and p.kind == p.KEYWORD_ONLY]
    needed = [p for p in parameters if p.name in NEEDED and p.default is None]
    seeds = ["seed=1" for p in parameters if p.name == "seed" and p not in required]
    chance = random.Random(0)

    def written(chosen, choose):
        values = [(p, choose(ARGUMENTS.get(p.name))) for p in chosen]
        words = [f"{p.name}={v}" if by_name or p not in required else v for p, v in values]
        return ",".join(words + seeds)

    for value, chosen in itertools.product(ANY[:budget], (required, required + needed)):
        for k in range(2):
            yield written(chosen, lambda known, k=k, v=value: known[k % len(known)] if known else v)
    for _ in range(budget):
        value, chosen = chance.choice(ANY), chance.choice((required, required + needed))
        pool = [value, value, chance.choice(ANY)]
        yield written(chosen, lambda known, pool=pool: chance.choice(known or pool))


def uses(name, value, rank):
    """Templates that put what a call returns to use."""
    if name.startswith("keras.losses.") and inspect.isclass(value):
        return ["{}(p(2,3),p(2,3),p(2))", "{}(i(2),p(2,3),p(2))"]
    is_layer = inspect.isclass(value) and issubclass(value, tf.keras.layers.Layer)
    if is_layer and not issubclass(value, tf.keras.metrics.Metric):
        shaped = LAYER_INPUTS if re.search(r"\d[dD]", name) else LAYER_INPUTS[1:]
        return [f"{{}}({spelled(inputs, rank)})" for inputs in shaped]
    if name.startswith("data.experimental.") and name.islower():
        return ["ds().apply({})", "{}"]
    return ["{}"]


def variations(parameters, arguments, rank):
    """One more keyword argument at a time."""
    for each in parameters:
        is_given = re.search(rf"\b{each.name}=", arguments)
        if each.default is each.empty or is_given:
            continue
        if isinstance(each.default, bool):
            values = [repr(not each.default)]
        elif isinstance(each.default, float):
            values = [f"{each.default / 2 + 0.15:.4g}"]
        elif each.name in ARGUMENTS:
            values = ARGUMENTS[each.name]
        else:
            values = [repr(each.default + 1)] if isinstance(each.default, int) else []
        yield [f"{each.name}={spelled(value, rank)}" for value in values]


def found_calls(name, value, written, journal):
    """Yields the calls of one name that 1.15 accepts."""
    owner, _, member = name.rpartition(".")
    head = f"{RECEIVERS[owner]}.{member}" if owner in RECEIVERS else f"tf.{name}"
    parameters = signatures.parameters(
        signatures.constructor(value) if inspect.isclass(value) else value
    )
    rank = int((re.findall(r"([123])[dD]", name) or [2])[0])
    is_raw = name.startswith("raw_ops.")
    if written:
        starts = written
    else:
        lists = argument_lists(parameters or [], is_raw, 5 if is_raw else 24)
        attempts = ((use, spelled(a, rank)) for a in lists for use in uses(name, value, rank))
        attempts = itertools.islice(attempts, 160)
        starts = (s for s in attempts if journal[s[0].replace("{}", f"{head}({s[1]})")] is not None)
        starts = itertools.islice(starts, 1)
    for number, (use, arguments) in enumerate(starts):

        def call(*more, use=use, arguments=arguments):
            return use.replace("{}", f"{head}({','.join(filter(None, [arguments, *more]))})")

        base = journal[call()]
        if base is None:
            print(f"1.15 refuses {call()}")
            continue
        with_gradients = f"grad() or {call()}"
        has_gradients = "float32[" in base and not is_raw and journal[with_gradients]
        yield with_gradients if has_gradients else call()
        if number or is_raw:
            continue
        has_name = any(each.name == "name" for each in parameters or [])
        opened = "batch() or " + (call("name='n'") if has_name else call())
        if "[" in base and journal[opened] not in (None, base):
            yield opened
        for options in variations(parameters or [], arguments, rank):
            seen = {None, base}
            for option in options:  # An argument that changes nothing is kept only if a switch.
                found = journal[call(option)]
                if found not in seen or (found and option.endswith(("=True", "=False"))):
                    seen.add(found)
                    yield call(option)


def written_calls():
    """By name, (use, arguments) of lines such as `«meshgrid f(2),f(3)»[0]`; and the others."""
    by_name, whole = {}, []
    for line in (HERE / "written.txt").read_text().splitlines():
        parts = re.fullmatch(r"(.*)«([\w.]+) ?(.*)»(.*)", line)
        if parts:
            before, name, arguments, after = parts.groups()
            by_name.setdefault(name, []).append((f"{before}{{}}{after}", arguments))
        elif line and line[0] != "#":
            whole.append(line)
    return by_name, whole


def is_used(name, written):
    return re.search(rf"tf\.{re.escape(name)}\b", written)


def search(journal):
    rows = dict(line.split("\t") for line in (HERE / "signatures.tsv").read_text().splitlines())
    by_name, whole = written_calls()
    written = (HERE / "written.txt").read_text()
    found, uncalled = [], {}
    for name, description in rows.items():
        owner = name.rpartition(".")[0]
        if description[0] != "(" or (owner in rows and owner not in RECEIVERS):
            continue
        reasons = [why for why, names in NOT_CALLED.items() if re.match(names, name, re.VERBOSE)]
        if name.startswith("keras.applications.") and "preprocess" not in name:
            reasons.append("is a large network")
        if reasons and name not in by_name:
            uncalled[name] = reasons[0]
            continue
        own = list(found_calls(name, signatures.resolve(name), by_name.pop(name, None), journal))
        if own and all(journal[call] in ("object", "") for call in own):
            uncalled[name] = "gives an object with no output to compare"
            continue
        found += own
        if not own and not is_used(name, written):
            uncalled[name] = "no accepted call was found"
    for call in whole:
        found += [call] if journal[call] is not None else []
        if journal[call] is None:
            print(f"1.15 refuses {call}")
    assert not by_name, f"These are not the first names of their objects: {sorted(by_name)}"
    (HERE / "calls.tsv").write_text("".join(f"{call}\t{journal[call]}\n" for call in found))
    (HERE / "uncalled.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in uncalled.items()))


def main(journal_path):
    journal_path = os.path.abspath(journal_path)
    with calls.start():
        while True:
            if not os.fork():
                search(Journal(journal_path))
                sys.stdout.flush()
                os._exit(0)
            if not os.WIFSIGNALED(os.wait()[1]):
                return


if __name__ == "__main__":
    main(*sys.argv[1:])
