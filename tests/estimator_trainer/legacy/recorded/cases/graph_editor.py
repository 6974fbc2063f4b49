"""`tf.contrib.graph_editor`."""

import tensorflow as tf
from tensorflow.contrib import graph_editor as ge


def network(given):
    with tf.name_scope("net"):
        x = tf.identity(given.floats(2, 3), "x")
        hidden = tf.tanh(x, "hidden")
        with tf.control_dependencies([tf.no_op("first")]):
            side = tf.square(x, "side")
        return x, hidden, tf.add(hidden, side, "y")


def names(items):
    return " ".join(sorted(item.name for item in items))


def case_selecting(given):
    x, hidden, y = network(given)
    graph, view = y.graph, ge.sgv(hidden.op, y.op)
    found = [
        ge.get_backward_walk_ops(y, stop_at_ts=[x], control_inputs=True),
        ge.get_backward_walk_ops([y.op], inclusive=False, within_ops=[y.op, hidden.op]),
        ge.get_forward_walk_ops(x, stop_at_ts=[hidden]),
        ge.get_forward_walk_ops([x.op], inclusive=False),
        ge.get_walks_intersection_ops([hidden.op], [y.op]),
        ge.filter_ts(view.ops, True),
        ge.filter_ts_from_regex(graph, "hid"),
        ge.select_ops("net/[hs]", y.op, graph=graph),
        ge.select_ts("y:0$", graph=graph),
        ge.sgv_scope("net", graph).inputs,
        view.inputs,
        view.outputs,
        *ge.compute_boundary_ts(view.ops),
    ]
    return [names(items) for items in found]


def case_graph_replace(given):
    x, hidden, y = network(given)
    replaced = ge.graph_replace({"y": y, "x": x}, {hidden: given.floats(2, 3)})
    return replaced, replaced["y"].name, names(replaced["y"].op.inputs[1].op.control_inputs)


def case_replacing_a_variable(given):
    weights = tf.get_variable("weights", [3, 2])
    loss = tf.reduce_sum(tf.matmul(given.floats(2, 3), weights) ** 2)
    stepped = weights - 0.1 * tf.gradients(loss, weights)[0]
    return ge.graph_replace(loss, {weights.value(): stepped}, dst_scope="unrolled")


def case_replacing_the_input_of_a_loop(given):
    given.with_gradients = False
    x = given.floats(2)
    loop = tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * x), (0, x))
    ops = ge.get_backward_walk_ops(loop[1], stop_at_ts=[x], control_inputs=True)
    return ge.copy_with_input_replacements(ops, {x: given.floats(2)})[1].transformed(loop[1])


def case_recomputing_as_gradient_checkpoints_do(given):
    x, hidden, y = network(given)
    view, info = ge.copy_with_input_replacements(ge.sgv([hidden.op, y.op]), {})
    copies = info._transformed_ops.values()
    count = ge.reroute_ts([tf.stop_gradient(x * 2)], [x], can_modify=copies)
    ge.add_control_inputs(info.transformed(hidden.op), [y.op])
    return y, info.transformed(y), count, names(view.ops), info.original(view.outputs[0]).name


def case_copy_to_another_graph(given):
    _, hidden, y = network(given)
    view, _ = ge.copy(ge.sgv(hidden.op, y.op), tf.Graph(), "copy", "net")
    return names(view.ops), names(view.inputs), names(view.graph.get_operations())


def case_reconnecting(given):
    a, b, c = (given.floats(2) for _ in range(3))
    sine, cosine, skipped = tf.sin(a), tf.cos(b), tf.exp(c)
    results = [sine * 2, cosine * 3, skipped * 4, tf.square(c)]
    ge.swap_inputs(sine.op, cosine.op)
    ge.bypass(skipped.op)
    ge.connect(sine.op, results[3].op)
    ge.swap_outputs(sine.op, cosine.op)
    return results
