"""The functions that make_models.py exports.

Each works in single precision, for the file, and in double precision, for the expected arrays.
Entry `o` of the list that it returns is `output_o`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import keras
import numpy as np
import tensorflow as tf
from make_fixtures import Argument, Array, Named, Tensor, Tensors, complex_normal, normal

ops = tf.raw_ops

Function: TypeAlias = Callable[[Tensors, Named], Tensors]
Layout: TypeAlias = Literal["frozen", "checkpoint", "resources", "saved", "fed", "two_signatures"]


@dataclass(frozen=True)
class Definition:
    """A model, named after its function."""

    function: Function
    layout: Layout
    inputs: Sequence[Argument]
    weights: Mapping[str, Array] = field(default_factory=dict)
    gradients: Literal["grad_i_o", "grad_i", "none"] = "grad_i_o"
    jacobians: Callable[[Tensor, Named], Named] | None = None
    true_derivative: bool = True  # Otherwise the backward pass defines it.


DEFINITIONS: list[Definition] = []


def model(layout: Layout, *inputs: Argument, **options: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        DEFINITIONS.append(Definition(function, layout, inputs, **options))
        return function

    return register


def real(*shape: int | None) -> Argument:
    return Argument(shape, "real")


def pair(*shape: int | None) -> Argument:
    return Argument(shape, "pair")


def complex64(*shape: int | None) -> Argument:
    return Argument(shape, "complex")


def fixed(like: Tensor, *shape: int) -> Tensor:
    """A random constant of the same type as a tensor."""
    draw = complex_normal if like.dtype.is_complex else normal
    return tf.constant(draw(f"fixed {shape}", *shape).astype(like.dtype.as_numpy_dtype))


def is_reference(x: Tensor) -> bool:
    """Whether this is the run in double precision, for which some kernels do not exist."""
    return bool(x.dtype.real_dtype == tf.float64)


# Pointwise operations and reductions


@model("frozen", real(2, 3, 5))
def v1_real_arithmetic(inputs: Tensors, _weights: Named) -> Tensors:
    x, y = tf.unstack(inputs[0])
    positive = 0.5 + tf.square(y)
    holes = tf.constant([1, 0, -2, 0, 3], x.dtype)
    return [
        ops.Add(x=tf.abs(x), y=tf.sign(x) * y),
        tf.math.erf(x) - tf.sin(x) * tf.cos(y) + tf.exp(-y),
        tf.math.log(positive) + tf.math.log1p(x * x),
        tf.sqrt(positive) + x * tf.math.rsqrt(positive) + tf.math.reciprocal(positive),
        positive**x + x**3,
        tf.maximum(x, y[0]) + 2 * tf.minimum(x[:, :1], y),
        tf.math.squared_difference(x, y[0]) / positive,
        tf.math.divide_no_nan(x, holes * positive),
        tf.math.multiply_no_nan(tf.constant([1, np.inf, 2, np.nan, 3], x.dtype), holes) * x,
        tf.math.floormod(3 * x, -positive),
    ]


@model("frozen", real(None, 5))
def v1_comparisons(inputs: Tensors, _weights: Named) -> Tensors:
    (x,) = inputs
    y, level = tf.sin(3 * x), tf.range(5) - 2

    def mask(condition: Tensor) -> Tensor:
        return tf.cast(condition, x.dtype)

    # Only the integers have ties, which tell each strict comparison from the other.
    orders = [level < 0, level <= 0, level > 1, level >= 1, tf.equal(level, -1)]
    orders.append(tf.not_equal(level, 2))
    return [
        tf.where(tf.logical_and(x > -0.5, tf.logical_not(x >= y)), x, y),
        tf.where(x[:, :1] < 0, x[0], y),
        ops.Select(condition=x[:, 0] <= 0, x=x, y=y),
        ops.Select(condition=x < y, x=x * x, y=y),
        tf.where(tf.math.is_nan(tf.sqrt(x)), 2 * x, y),
        x * tf.add_n([2**k * mask(order) for k, order in enumerate(orders)]),
        x * tf.cast(10 * ((level - 1) // 2) + (level - 1) % 3 + level % -2, x.dtype),
        x * tf.cast(tf.cast(3 * x, tf.int32), x.dtype),
    ]


def with_gradient_op(
    activation: Callable[[Tensor], Tensor], gradient_op: Callable[..., Tensor], x: Tensor
) -> Tensor:
    """An activation with the backward op that older versions of TensorFlow give it."""

    def forward(x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        y = activation(x)
        return y, lambda cotangent: gradient_op(gradients=cotangent, outputs=y)

    return tf.custom_gradient(forward)(x)


@model("checkpoint", real(None, 3, 5), weights={"bias": normal("bias", 5)})
def v1_activations(inputs: Tensors, weights: Named) -> Tensors:
    x = tf.nn.bias_add(inputs[0], weights["bias"])
    peak = tf.stop_gradient(tf.reduce_max(x, 1, keepdims=True))
    return [
        tf.nn.relu(x) + tf.nn.relu6(5 * x),
        tf.nn.leaky_relu(x, 0.3),
        tf.nn.elu(x),
        tf.nn.selu(x),
        with_gradient_op(tf.nn.elu, ops.EluGrad, inputs[0]),
        with_gradient_op(tf.nn.selu, ops.SeluGrad, inputs[0]),
        tf.sigmoid(x) * tf.tanh(x),
        tf.nn.softplus(x) + tf.nn.softplus(100 * x) / 100,  # exp(100 x) overflows.
        tf.nn.softmax(x),
        tf.nn.softmax(x, axis=1),
        tf.reduce_max(x, [-1, 1]),
        tf.reduce_min(x, 1, keepdims=True),
        tf.reduce_mean(x, [0, 2]),
        tf.reduce_sum(x * x),
        peak + tf.math.log(tf.reduce_sum(tf.exp(x - peak), 1, keepdims=True)),
    ]


@model("frozen", complex64(2, 2, 5))
def v1_complex_arithmetic(inputs: Tensors, _weights: Named) -> Tensors:
    z, w = tf.unstack(inputs[0])
    holes = tf.constant([1j, 0, -2, 0, 1 + 1j], z.dtype)
    return [
        tf.exp(z),
        tf.math.log(z),
        tf.sqrt(z),
        tf.math.rsqrt(z),
        z**w,
        tf.tanh(z),
        tf.sigmoid(z),
        tf.sin(z) + tf.cos(w),
        tf.math.reciprocal(z),
        tf.square(z) - tf.math.conj(w) / z,
        tf.math.real(tf.math.squared_difference(z, w)),
        tf.math.divide_no_nan(z, holes * w),
        tf.reduce_mean(z * w, 0),
        tf.complex(tf.abs(z), tf.math.angle(w)),
        tf.cast(tf.math.imag(z), z.dtype) * w,
    ]


@model("frozen", pair(3, 3, 5))
def v1_fft_and_double(inputs: Tensors, _weights: Named) -> Tensors:
    (x,) = inputs
    z = tf.complex(x[..., 0], x[..., 1])
    # Single precision would lose three digits to the offset.
    wide = tf.cast(tf.sin(tf.cast(x[0], tf.float64) + 4096), x.dtype)
    wide_spectrum = tf.signal.fft(tf.cast(z[0], tf.complex128) + 4096)[:, 1:]
    return [
        tf.signal.fft(z[0]),
        tf.signal.ifft(z[1]),
        tf.signal.fft2d(z[:2, 1:]),
        tf.signal.ifft2d(z),
        tf.signal.fft3d(z),
        tf.signal.ifft3d(tf.stack([z[:, :2, :3], z[:, 1:, 2:]])),
        tf.signal.fftshift(tf.signal.fft2d(tf.signal.ifftshift(z[2], (0, 1))), (0, 1)),
        tf.cast(z[0] * z[1], x.dtype),
        wide,
        tf.cast(wide_spectrum, z.dtype),
    ]


# Moving elements


@model("frozen", complex64(3, 4, 5))
def v1_slices(inputs: Tensors, _weights: Named) -> Tensors:
    (z,) = inputs
    first, middle, last = tf.split(z, [1, -1, 2], axis=-1)
    left, right = tf.split(z, 2, axis=1)
    return [
        z[1:, :-1, ::2],
        z[::-1, 3:0:-2, -2::-3],
        z[-1, tf.newaxis, ..., tf.newaxis, 1:100],  # All five masks.
        z[..., -100:3, 2],
        tf.slice(z, [1, 0, 2], [-1, 2, 2]),
        tf.concat([last, first * middle, first], axis=-1),
        left * tf.reverse(right, [0, -1]),
        tf.roll(z[0], [1, -7, 2], [0, -1, 0]),
        tf.pad(z[0], [[1, 0], [0, 2]]),
        tf.pad(z[0], [[3, 1], [0, 2]], "REFLECT"),
        tf.pad(z[0], [[1, 4], [2, 0]], "SYMMETRIC"),
        tf.stack(tf.unstack(z, axis=-1)[::-3], axis=-2),
    ]


@model("frozen", complex64(None, 2, 4))
def v1_batch_shapes(inputs: Tensors, _weights: Named) -> Tensors:
    (z,) = inputs
    batch, long_shape = tf.shape(z)[0], tf.shape(z, tf.int64)
    long_flat = tf.stack([long_shape[0], tf.reduce_prod(long_shape[1:])])
    count = ops.Size(input=z) // ops.Rank(input=z)
    ramp = tf.cast(tf.range(batch, 0, -1), z.dtype)[:, tf.newaxis, tf.newaxis]
    same, squared = tf.identity_n([z, z * z])
    return [
        tf.ensure_shape(tf.reshape(z, long_flat), [None, 8]),
        tf.ensure_shape(tf.reshape(z, [batch * 2, -1])[batch:], [None, 4]),
        tf.cast(count, z.dtype) * ramp * z + tf.fill(tf.shape(z), z[0, 0, 0]),
        tf.transpose(z, [2, 0, 1]),
        tf.tile(z, tf.constant([1, 2, 3], tf.int64)),
        tf.ensure_shape(tf.broadcast_to(z[0, :, :1], [batch, 2, 3]), [None, 2, 3]),
        tf.squeeze(tf.expand_dims(z[:, :1], -1), [1, -1]),
        tf.squeeze(z[0, :1]),
        tf.concat([same, squared + ops.OnesLike(x=z), ops.ZerosLike(x=z)], 1),
        tf.reduce_mean(z, tf.constant([0, -1], tf.int64), keepdims=True),
    ]


# Layers


@model("frozen", real(2, 3, 4), complex64(3, 3))
def v1_matmul(inputs: Tensors, _weights: Named) -> Tensors:
    x, z = inputs
    stack = z * fixed(z, 2, 1, 3, 3)
    return [
        ops.MatMul(a=x[0], b=x[1], transpose_a=True),
        ops.MatMul(a=z, b=z[:2], transpose_b=True),
        ops.MatMul(a=z[:2], b=z[1:, :2], transpose_a=True, transpose_b=True),
        ops.BatchMatMulV2(x=x, y=x[0], adj_y=True),
        ops.BatchMatMulV2(x=stack, y=z[:, :1] * fixed(z, 3, 3, 2), adj_x=True),
        ops.BatchMatMulV2(x=z[:2], y=stack, adj_y=True),
    ]


def channels_first(layer: Callable[[Tensor, str], Tensor], x: Tensor) -> Tensor:
    """Apply a layer to an NHWC tensor in the NCHW format, which the result keeps."""
    if is_reference(x):
        return tf.transpose(layer(x, "NHWC"), [0, 3, 1, 2])
    return layer(tf.transpose(x, [0, 3, 1, 2]), "NCHW")


@model("resources", real(None, 5, 4, 2), real(3, 2, 2, 3), weights={"gain": normal("gain", 2)})
def v1_conv2d(inputs: Tensors, weights: Named) -> Tensors:
    x, kernel = weights["gain"] * inputs[0], inputs[1]
    batch, depthwise = tf.shape(x)[0], tf.reshape(kernel[:2, :, :, :2], [2, 2, 1, 4])

    def biased(x: Tensor, layout: str) -> Tensor:
        y = tf.nn.conv2d(x, kernel, [2, 1], "SAME", layout)
        return tf.nn.bias_add(y, kernel[0, 0, 0], layout)

    def transposed(rows: int, columns: int, padding: str) -> Tensor:
        y = tf.nn.conv2d(x, fixed(x, 4, 3, 2, 3), 1, "VALID")
        return tf.nn.conv2d_transpose(y, kernel, [batch, rows, columns, 2], 2, padding)

    return [
        tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), kernel[0, 0, 0]),
        tf.nn.conv2d(x, kernel, [2, 3], "SAME"),
        tf.nn.conv2d(x, kernel, [3, 2], "VALID"),  # Leaves the last rows unread.
        tf.nn.conv2d(x, kernel, [2, 1], [[0, 0], [2, 0], [1, 2], [0, 0]]),
        ops.Conv2D(input=x, filter=kernel, strides=[1] * 4, padding="SAME", dilations=[1, 2, 3, 1]),
        tf.nn.conv2d(x, depthwise, 2, "SAME"),  # Two groups.
        transposed(4, 3, "SAME"),
        transposed(6, 4, "VALID"),
        channels_first(biased, x),
    ]


@model("frozen", real(1, 3, 4, 5, 2), real(2, 3, 2, 2, 3))
def v1_conv3d(inputs: Tensors, _weights: Named) -> Tensors:
    x, kernel = inputs
    if is_reference(x):
        spread = tf.stack([kernel[0], tf.zeros_like(kernel[0]), kernel[1]])
        dilated = tf.nn.conv3d(x, spread, [1] * 5, "VALID")
    else:
        dilated = tf.nn.conv3d(x, kernel, [1] * 5, "VALID", dilations=[1, 2, 1, 1, 1])
    return [
        tf.nn.conv3d(x, kernel, [1, 1, 2, 3, 1], "SAME"),
        tf.nn.conv3d(x, kernel, [1, 1, 1, 2, 1], "VALID"),
        dilated,
        tf.nn.conv3d_transpose(x[:, :2, :2, :1], kernel[..., 1:], [1, 4, 3, 2, 2], 2, "SAME"),
    ]


def resize(op: Callable[..., Tensor], x: Tensor, size: Sequence[int], **flags: bool) -> Tensor:
    """A bilinear resize gives single precision, so the reference applies each axis's matrix."""
    if not is_reference(x):
        return op(images=x, size=size, **flags)
    rows, columns = (
        op(images=tf.eye(n)[None, :, None], size=[m, 1], **flags)[0, :, 0]
        for n, m in zip(x.shape[1:3], size, strict=True)
    )
    return tf.einsum("bijc,hi,wj->bhwc", x, tf.cast(rows, x.dtype), tf.cast(columns, x.dtype))


@model("frozen", real(1, 3, 4, 1))
def v1_resize(inputs: Tensors, _weights: Named) -> Tensors:
    conventions = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    return [
        resize(op, inputs[0], size, **flags)
        for op in (ops.ResizeBilinear, ops.ResizeNearestNeighbor)
        for flags in conventions
        for size in ([5, 3], [1, 7])
    ]


@model("frozen", real(2, 2, 4, 4), real(2, 2, 4, 2), complex64(2, 3))
def v1_blocks_and_sums(inputs: Tensors, _weights: Named) -> Tensors:
    x, kernel, z = inputs
    blocks = tf.space_to_batch(x, [3, 2], [[0, 1], [2, 0]])
    return [
        tf.nn.depth_to_space(x, 2),
        tf.nn.space_to_depth(x, 2),
        blocks,
        tf.batch_to_space(blocks, [2, 3], [[1, 0], [2, 3]]),
        ops.PadV2(input=z, paddings=[[1, 0], [2, 1]], constant_values=fixed(z)),
        tf.nn.depthwise_conv2d(x, kernel, [1, 2, 2, 1], "SAME"),
        tf.nn.log_softmax(30 * x[0]),
        ops.Einsum(inputs=[x, kernel], equation="...ij,...jk->...ki"),
        ops.Einsum(inputs=[z, tf.square(z)], equation="ij,kj->ik"),
        ops.Einsum(inputs=[z], equation="ij->j"),
    ]


KERAS_LAYERS: dict[str, Any] = {}


def keras_layer(kind: Any, x: Tensor, *arguments: Any, **options: Any) -> Tensor:
    """Keras's own graph for a layer, in the precision of `x` and with constant weights."""
    operands = [x, x] if kind is keras.layers.MultiHeadAttention else [x]
    # A function that is traced again must find its variables made already.
    key = repr((kind, x.dtype, arguments, options))
    if key not in KERAS_LAYERS:
        with tf.init_scope():
            KERAS_LAYERS[key] = kind(*arguments, dtype=x.dtype.name, **options)
            KERAS_LAYERS[key].build(*(operand.shape for operand in operands))
    layer = KERAS_LAYERS[key]
    trainable, others = (
        [0.5 * fixed(x, *variable.shape) for variable in variables]
        for variables in (layer.trainable_variables, layer.non_trainable_variables)
    )
    return layer.stateless_call(trainable, others, *operands)[0]


@model("saved", real(None, 3, 4, 2))
def v2_keras_layers(inputs: Tensors, _weights: Named) -> Tensors:
    (x,), layers = inputs, keras.layers
    volume = x[..., None]
    pools = [layers.MaxPooling3D, layers.AveragePooling3D]
    # Neither pool has a kernel in double precision, but these windows lie in planes.
    planes = [tf.nn.max_pool2d, tf.nn.avg_pool2d]
    pooled = [
        plane(x, 2, 2, "SAME")[..., None]
        if is_reference(x)
        else keras_layer(pool, volume, (2, 2, 1), padding="same")
        for pool, plane in zip(pools, planes, strict=True)
    ]
    return [
        keras_layer(layers.SeparableConv2D, x, 1, 2, dilation_rate=2, depth_multiplier=2),
        keras_layer(
            layers.Conv2D, x, 1, 2, dilation_rate=(1, 3), padding="same", activation="gelu"
        ),
        keras_layer(layers.Conv1D, x[:, 0], 1, 2, dilation_rate=2, padding="causal"),
        keras_layer(layers.Activation, x[:, 1, :, 0], "softsign"),
        keras_layer(layers.MultiHeadAttention, x[..., 0], 2, 2),
        *pooled,
    ]


def batch_norm(
    x: Tensor, parameters: Tensors, training: bool, epsilon: float = 1e-4, layout: str = "NHWC"
) -> Tensors:
    """The result and, in training, the mean and unbiased variance of the batch."""
    scale, offset, mean, variance = parameters
    if not is_reference(x):
        results: Tensors = ops.FusedBatchNormV3(
            x=x,
            scale=scale,
            offset=offset,
            mean=[] if training else mean,
            variance=[] if training else variance,
            epsilon=epsilon,
            data_format=layout,
            is_training=training,
        )
        return results[:3]
    if training:
        mean = tf.reduce_mean(x, [0, 1, 2])
        variance = tf.reduce_mean(tf.square(x - mean), [0, 1, 2])
    count = tf.cast(tf.size(x[..., 0]), x.dtype)
    y = scale * (x - mean) / tf.sqrt(variance + epsilon) + offset
    return [y, mean, variance * count / (count - 1)]


MOVING = {"norm/mean": normal("mean", 3), "norm/variance": np.array([0.02, 0.5, 2], np.float32)}


@model("saved", real(None, 4, 5, 3), weights=MOVING)
def v2_pool_and_norm(inputs: Tensors, weights: Named) -> Tensors:
    (x,) = inputs
    parameters = [x[0, 0, 0], x[1, 0, 0], weights["norm/mean"], weights["norm/variance"]]
    patch = x[:, 2:, 2:]
    return [
        tf.nn.avg_pool2d(x, 3, 2, "SAME"),
        tf.nn.avg_pool2d(x, [3, 2], [1, 2], "VALID"),
        tf.nn.max_pool2d(x - 3, 3, 2, "SAME"),  # Negative, so that padding with zeros would win.
        tf.nn.max_pool2d(x, 2, 2, "VALID"),
        tf.nn.max_pool2d(x - 3, [2, 3], 2, [[0, 0], [1, 0], [0, 2], [0, 0]]),
        batch_norm(patch, parameters, training=True)[0],
        batch_norm(patch, parameters, training=False, epsilon=1e-3)[0],
        channels_first(lambda y, layout: batch_norm(y, parameters, True, 0.1, layout)[0], patch),
    ]


@model("saved", complex64(None, 3, 4), gradients="none")
def v2_no_gradient(inputs: Tensors, _weights: Named) -> Tensors:
    """What TensorFlow differentiates wrongly, not at all, or with ops outside the list."""
    (z,) = inputs
    x = tf.math.real(z)
    rows = tf.constant([[2, 0], [1, 1], [0, 2]], tf.int64)
    _, mean, variance = batch_norm(x[:, tf.newaxis], [fixed(x, 4)] * 4, training=True)
    return [
        tf.sign(z),
        tf.math.squared_difference(z, z[0] * z[1]),
        tf.reduce_prod(z, [1]),
        tf.reduce_prod(x * (1 - np.eye(3, 4)), 1, keepdims=True),
        tf.gather(z[0], [2, 0, 2, 1]),
        tf.gather(z, [[3, 0], [1, 3]], axis=-1),
        tf.gather(z, 1, axis=1),
        tf.gather(z[:3], rows, axis=1, batch_dims=1),
        tf.gather(z[:3], rows + 1, axis=2, batch_dims=1),
        x * (3 * x // 0.7),
        tf.stack([mean, variance]),
    ]


# Kinds of file


@model("fed", pair(None, *[1] * 13, 4, 5), real(3, 3, 2, 3), pair(3), real(1, 3, 3, 2))
def v2_fed_weights(inputs: Tensors, _weights: Named) -> Tensors:
    """The image has BART's 16 dimensions, and the bias is padded with an imaginary part."""
    image, head, bias, tail = inputs

    def network(x: Tensor) -> Tensor:
        hidden = tf.nn.bias_add(tf.nn.conv2d(x, head, 1, "SAME"), bias[..., 0])
        return x - tf.nn.conv2d(tf.nn.leaky_relu(hidden), tail, 1, "SAME")

    y = tf.function(network, autograph=False)(tf.reshape(image, [-1, 4, 5, 2]))
    return [tf.reshape(y, [-1, *image.shape[1:]])]


@model(
    "two_signatures",
    complex64(None, 4),
    real(4),
    weights={"dense/kernel": complex_normal("dense", 4, 3)},
    gradients="grad_i",
)
def v2_two_signatures(inputs: Tensors, weights: Named) -> Tensors:
    z, phase = inputs
    return [(z * tf.exp(1j * tf.cast(phase, z.dtype))) @ weights["dense/kernel"]]


@model("frozen", complex64(2, 3), gradients="grad_i", true_derivative=False)
def v1_stop_gradient(inputs: Tensors, _weights: Named) -> Tensors:
    (z,) = inputs
    return [z * tf.stop_gradient(tf.exp(z)) + tf.math.conj(z)]


@model("saved", complex64(None, 5), true_derivative=False)
def supplied_custom_gradient(inputs: Tensors, _weights: Named) -> Tensors:
    def square(z: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        return z * z, lambda cotangent: z * tf.roll(cotangent, 1, 1) + 2j * tf.math.conj(cotangent)

    return [tf.sin(tf.custom_gradient(square)(0.5 * inputs[0]))]


def holomorphic_jacobian(x: Tensor, weights: Named) -> Named:
    slope = weights["rate"] * tf.exp(weights["rate"] * tf.complex(x[..., 0], x[..., 1]))
    return {"jacobian_0_0": tf.stack([tf.math.real(slope), tf.math.imag(slope)], -1)}


@model(
    "frozen",
    pair(None, 1, 4, 5),
    weights={"rate": complex_normal("rate", 2, 4, 5, scale=0.4)},
    jacobians=holomorphic_jacobian,
)
def v1_jacobian_broadcast(inputs: Tensors, weights: Named) -> Tensors:
    z = tf.complex(inputs[0][..., 0], inputs[0][..., 1])
    y = tf.reduce_sum(tf.exp(weights["rate"] * z), -1, keepdims=True)
    return [tf.stack([tf.math.real(y), tf.math.imag(y)], -1)]


def real_jacobian(z: Tensor, weights: Named) -> Named:
    slopes = [d.conjugate() * z * z + 2 * d * tf.math.conj(z) * z for d in (1 + 0j, 1j)]
    block = tf.stack([weights["mix/gain"] * slope for slope in slopes], -1)
    return {"jacobian_real_0_0": tf.stack([tf.math.real(block), tf.math.imag(block)], -2)}


@model(
    "saved",
    complex64(None, 4, 5, 1),
    weights={"mix/gain": complex_normal("mix", 4, 5, 2)},
    jacobians=real_jacobian,
)
def v2_jacobian_real_broadcast(inputs: Tensors, weights: Named) -> Tensors:
    (z,) = inputs
    return [tf.reduce_sum(weights["mix/gain"] * tf.math.conj(z) * z * z, 1, keepdims=True)]
