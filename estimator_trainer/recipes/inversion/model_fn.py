"""The generator and the discriminator, their losses, and one step that updates both."""

import numpy as np
import tensorflow.compat.v1 as tf

import estimator_trainer as et

_WARM_UP_STEPS = 50
GENERATOR, DISCRIMINATOR = "generator", "discriminator"

# By the height that a stage starts from, the channels of its convolutions. Each doubles the size.
_STAGES = {6: (128, 128), 12: (64, 64), 24: (32,), 48: (16,)}
_FIRST_MAP = (6, 4, 128)
_WIDE_LAYERS = {"fc1_1": 1, "fc1_2": 2, "fc2": 2, "embedding": 2}
_NARROW_UNITS = 128
_LEAK, _KEEP_PROB = 0.3, 0.7
# Which of a 3-tap kernel's weights meet one input sample at each of the four outputs it reaches.
_DOUBLED_TAPS = np.array([[0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]], np.float32)


def model_fn(
    features: tf.Tensor, labels: tf.Tensor | None, mode: str, params: et.HParams
) -> et.EstimatorSpec:
    """It predicts `spectrogram`, on the scale of the labels, and the records' `log_offset`."""
    hp, training = params, mode == et.ModeKeys.TRAIN
    rebuilt = generator(features, hp.layer_name, hp.dense_units, training)
    if mode == et.ModeKeys.PREDICT:
        offsets = tf.fill(tf.shape(rebuilt)[:1], hp.log_offset)
        return et.EstimatorSpec(mode, {"spectrogram": rebuilt, "log_offset": offsets})
    losses = _losses(labels, rebuilt, hp, training)
    means = {name: tf.reduce_mean(values) for name, values in losses.items()}
    loss = means["gen_total_loss"]
    if mode == et.ModeKeys.EVAL:
        metrics = {f"{name}_validation": tf.metrics.mean(x) for name, x in losses.items()}
        metrics[et.LOSS_OVERRIDE] = metrics["gen_total_loss_validation"]
        metrics["true_above_rebuilt"] = et.summaries.last_batch_images(
            _preview_image(labels, rebuilt)
        )
        return et.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)
    for name, mean in means.items():
        et.summaries.scalar(name, mean)
    decay = et.budget_decay(1.0, _WARM_UP_STEPS) if hp.lr_schedule == "budget" else 1.0
    optimizers, gradients = {}, []
    for scope, own_loss in (GENERATOR, loss), (DISCRIMINATOR, means["disc_loss"]):
        optimizers[scope] = tf.train.AdamOptimizer(hp.get(f"{scope}_lr") * decay)
        gradients += optimizers[scope].compute_gradients(own_loss, tf.trainable_variables(scope))
    train_op = et.create_train_op(loss, et.optimizers.ByScope(optimizers), gradients=gradients)
    return et.EstimatorSpec(mode, loss=loss, train_op=train_op)


def _losses(
    true: tf.Tensor, rebuilt: tf.Tensor, hp: et.HParams, training: bool
) -> dict[str, tf.Tensor]:
    """Each is [batch]."""

    def mean(values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(values, [1, 2, 3])

    real = discriminator(true, training)
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    fake = discriminator(rebuilt, training)
    # The moving statistics are those of real patches. Two updates in one step would race.
    tf.get_collection_ref(tf.GraphKeys.UPDATE_OPS)[:] = updates
    l1, adversarial = mean(tf.abs(rebuilt - true)), mean(tf.nn.softplus(-fake))
    # A term with no weight is left out, which spares its backward pass.
    terms = (hp.adv_loss_weight, adversarial), (hp.l1_loss_weight, l1)
    return {
        "gen_total_loss": tf.add_n([weight * term for weight, term in terms if weight]),
        "gen_gan_loss": adversarial,
        "gen_l1_loss": l1,
        "disc_loss": mean(tf.nn.softplus(-real)) + mean(tf.nn.softplus(fake)),
    }


def _preview_image(true: tf.Tensor, rebuilt: tf.Tensor) -> tf.Tensor:
    """A batch's patches end to end, low bands at the bottom, both on the target's scale."""
    halves = [tf.transpose(tf.reshape(x, [-1, x.shape[2]]))[::-1] for x in (true, rebuilt)]
    low, high = tf.reduce_min(true), tf.reduce_max(true)
    shades = tf.clip_by_value((tf.concat(halves, 0) - low) / (high - low + 1e-9), 0, 1)
    return tf.cast(tf.round(255 * shades), tf.uint8)[None, :, :, None]


def generator(x: tf.Tensor, layer_name: str, dense_units: int, training: bool) -> tf.Tensor:
    """[batch, ...] activations to [batch, 96, 64, 1] in (-1, 1)."""
    with tf.variable_scope(GENERATOR, use_resource=True):
        if layer_name == "features":  # Full size already.
            x = tf.nn.relu(tf.nn.conv2d(x[..., None], _kernel("conv", 3, 1, 16), 1, "SAME"))
        elif layer_name in _WIDE_LAYERS:
            x = _from_vector(x, layer_name, dense_units, training)
        while (height := x.shape[1]) in _STAGES:
            for index, channels in enumerate(_STAGES[height]):
                with tf.variable_scope(f"from{height}_{index}"):
                    kernel = _kernel("conv", 3, x.shape[3], channels)
                    if index == 0:
                        x = upsampled_conv(x, kernel)
                    else:
                        x = tf.nn.conv2d(x, kernel, 1, "SAME")
                    is_last_stage = height == max(_STAGES)
                    x = tf.nn.relu(x if is_last_stage else _norm(x, training))
        return tf.tanh(_to_one_channel(x, _kernel("output", 3, x.shape[3], 1)))


def discriminator(x: tf.Tensor, training: bool) -> tf.Tensor:
    """[batch, 96, 64, 1] to [batch, 6, 4, 1] logits of being real."""
    with tf.variable_scope(DISCRIMINATOR, reuse=tf.AUTO_REUSE, use_resource=True):
        for index, channels in enumerate((16, 32, 64, 128)):
            with tf.variable_scope(f"layer{index}"):
                x = tf.nn.conv2d(x, _kernel("conv", 4, x.shape[3], channels), 2, "SAME")
                x = tf.nn.leaky_relu(_norm(x, training) if index else x, _LEAK)
                x = et.layers.dropout(x, _KEEP_PROB, training=training)
        bias = tf.get_variable("output/bias", [1], initializer=tf.zeros_initializer())
        return tf.nn.conv2d(x, _kernel("output", 4, x.shape[3], 1), 1, "SAME") + bias


def upsampled_conv(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """A 3x3 convolution of `x` with each pixel repeated 2x2 times, in 4/9 of the work."""
    doubled = tf.einsum("ay,bx,yxio->aboi", _DOUBLED_TAPS, _DOUBLED_TAPS, kernel)
    shape = [2 * x.shape[1], 2 * x.shape[2], kernel.shape[3]]
    result = tf.nn.conv2d_transpose(x, doubled, [tf.shape(x)[0], *shape], 2, "SAME")
    result.set_shape([None, *shape])
    return result


def _from_vector(x: tf.Tensor, layer_name: str, dense_units: int, training: bool) -> tf.Tensor:
    if layer_name in ("fc2", "embedding"):
        x = tf.nn.relu(et.layers.dense(x, _NARROW_UNITS, scope="narrow"))
    widths = [dense_units] * _WIDE_LAYERS[layer_name] + [int(np.prod(_FIRST_MAP))]
    for index, units in enumerate(widths):
        with tf.variable_scope(f"wide{index}"):
            x = tf.nn.relu(_norm(et.layers.dense(x, units, use_bias=False), training))
    return tf.reshape(x, [-1, *_FIRST_MAP])


def _to_one_channel(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """A 3x3 convolution as nine shifted products. `conv2d` is slow with a single output."""
    _, height, width, depth = x.shape
    taps = tf.matmul(tf.reshape(kernel, [9, depth]), tf.reshape(x, [-1, depth]), transpose_b=True)
    taps = tf.pad(tf.reshape(taps, [-1, height, width]), [[0, 0], [1, 1], [1, 1]])
    terms = [
        tf.slice(tap, [0, *divmod(index, 3)], [-1, height, width])
        for index, tap in enumerate(tf.split(taps, 9))
    ]
    return tf.reshape(tf.add_n(terms), [-1, height, width, 1])


def _kernel(scope: str, size: int, depth: int, channels: int) -> tf.Variable:
    initializer = tf.truncated_normal_initializer(stddev=0.01)
    return tf.get_variable(
        f"{scope}/kernel", [size, size, depth, channels], initializer=initializer
    )


def _norm(x: tf.Tensor, training: bool) -> tf.Tensor:
    return et.layers.batch_norm(x, training=training, decay=None, scale=True)
