"""Export the models of model_definitions.py and their expected arrays.

usage: TF_ENABLE_ONEDNN_OPTS=1 make_models.py [DIR]

The expected arrays come from finite differences in double precision, so they owe nothing to
TensorFlow's gradients, except where the backward pass is meant to differ from the truth.
They are written only if the exported files reproduce them in single precision.
"""

import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import make_fixtures as fixtures
import numpy as np
import tensorflow as tf
from make_fixtures import Argument, Array, Fixture, Named, Point, Tensor, Tensors, nrmse, tf1, widen
from model_definitions import DEFINITIONS, Definition, Layout

Arrays: TypeAlias = Sequence[Array]
Map: TypeAlias = Callable[[Arrays], Arrays]

STEP = 1e-5
TOLERANCE = 2e-6

OPS = """
Abs Add AddN AddV2 Angle Assign AssignVariableOp AvgPool AvgPool3D AvgPool3DGrad AvgPoolGrad
BatchMatMulV2 BatchToSpaceND BiasAdd BiasAddGrad BroadcastGradientArgs BroadcastTo Cast Complex
ComplexAbs ConcatOffset ConcatV2 Conj Const Conv2D Conv2DBackpropFilter Conv2DBackpropInput Conv3D
Conv3DBackpropFilterV2 Conv3DBackpropInputV2 Cos DepthToSpace DepthwiseConv2dNative
DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput DivNoNan DynamicStitch Einsum
Elu EluGrad EnsureShape Equal Erf Erfc Exp ExpandDims FFT FFT2D FFT3D Fill FloorDiv FloorMod
FusedBatchNormGradV3 FusedBatchNormV3 GatherV2 Greater GreaterEqual IFFT IFFT2D IFFT3D Identity
IdentityN Imag InvertPermutation IsNan LeakyRelu LeakyReluGrad Less LessEqual Log Log1p LogSoftmax
LogicalAnd LogicalNot MatMul Max MaxPool MaxPool3D MaxPool3DGrad MaxPoolGrad Maximum Mean Min
Minimum MirrorPad MirrorPadGrad Mul MulNoNan Neg NoOp NotEqual OnesLike Pack Pad PadV2
PartitionedCall Placeholder PlaceholderWithDefault Pow Prod Range Rank ReadVariableOp Real RealDiv
Reciprocal ReciprocalGrad Relu Relu6 Relu6Grad ReluGrad Reshape ResizeBilinear ResizeBilinearGrad
ResizeNearestNeighbor ResizeNearestNeighborGrad RestoreV2 ReverseV2 Roll Rsqrt RsqrtGrad Select
SelectV2 Selu SeluGrad Shape ShapeN Sigmoid SigmoidGrad Sign Sin Size Slice Softmax Softplus
SoftplusGrad Softsign SoftsignGrad SpaceToBatchND SpaceToDepth Split SplitV Sqrt SqrtGrad Square
SquaredDifference Squeeze StatefulPartitionedCall StopGradient StridedSlice StridedSliceGrad Sub Sum
Tanh TanhGrad Tile Transpose Unpack VarHandleOp VariableV2 ZerosLike
"""


@dataclass(frozen=True)
class Model(Fixture):
    """A fixture whose gradients may have their short names, or be absent."""

    gradients: str = "grad_i_o"

    def feeds(self) -> dict[str, Argument]:
        feeds = super().feeds()
        if self.gradients == "none":
            return {name: feeds[name] for name in feeds if name.startswith("input")}
        return feeds

    def fetches(self, feeds: Named, weights: Named) -> dict[str, Tensor]:
        if self.gradients == "none":
            outputs = self.function([feeds[name] for name in self.feeds()], weights)
            return {f"output_{o}": output for o, output in enumerate(outputs)}
        fetches = super().fetches(feeds, weights)
        if self.gradients == "grad_i":
            for i in range(len(self.inputs)):
                fetches[f"grad_{i}"] = fetches.pop(f"grad_{i}_0")
        return fetches


# Exporting


def export_frozen(model: Fixture, path: Path) -> None:
    """A v1 graph whose weights are constants, without dead nodes, and its name mapping."""
    with tf.Graph().as_default() as graph:
        feeds = fixtures.placeholders(model, named=False)
        weights = {name: tf.constant(value) for name, value in model.weights.items()}
        names = {name: t.name for name, t in (feeds | model.fetches(feeds, weights)).items()}
    nodes = [name.split(":")[0] for name in names.values()]
    pruned = tf1.graph_util.extract_sub_graph(graph.as_graph_def(), nodes)
    path.with_suffix(".pb").write_bytes(pruned.SerializeToString(deterministic=True))
    fixtures.write_mapping(path.with_suffix(".map"), model, names)


def export_resources(model: Fixture, path: Path) -> None:
    """A v1 graph whose resource variables start at zero and are restored from a checkpoint."""
    with tf.Graph().as_default():
        variables = {
            name: tf1.Variable(np.zeros_like(value), name=name, use_resource=True)
            for name, value in model.weights.items()
        }
        fixtures.save_checkpoint(model, path, variables, tf1.train.Saver())


def export_fed(model: Fixture, path: Path) -> None:
    """A SavedModel that overwrites its variables with input_1, ... and then reads them."""
    stale = {
        f"layer_{i}/weight": np.ones(argument.spec("").shape, np.float32)
        for i, argument in enumerate(model.inputs[1:], 1)
    }
    root, variables = fixtures.module_with(stale)

    def serve(**feeds: Tensor) -> Named:
        for i, variable in enumerate(variables.values(), 1):
            variable.assign(feeds[f"input_{i}"])
        inputs = [feeds["input_0"], *variables.values()]
        with tf.GradientTape() as tape:
            tape.watch(inputs[0])
            (output,) = model.function(inputs, {})
        gradients = tape.gradient(output, inputs, feeds["grad_ys_0"])
        return {"output_0": output} | {f"grad_{i}_0": g for i, g in enumerate(gradients)}

    fixtures.save_module(model, path, root, serve)


def export_two_signatures(model: Fixture, path: Path) -> None:
    """A SavedModel whose first signature, `scaled`, computes -2 times the default one."""
    root, variables = fixtures.module_with(model.weights)
    specs = {name: argument.spec(name) for name, argument in model.feeds().items()}

    def trace(factor: float) -> Any:
        def serve(**feeds: Tensor) -> Named:
            return {name: factor * t for name, t in model.fetches(feeds, variables).items()}

        return tf.function(serve, autograph=False).get_concrete_function(**specs)

    signatures = {"scaled": trace(-2), "serving_default": trace(1)}
    tf.saved_model.save(root, str(path), signatures=signatures)
    (path / "assets").rmdir()
    with tf1.Session(graph=tf.Graph()) as runner:
        saved = tf1.saved_model.load(runner, ["serve"], str(path)).signature_def
    mapping, sections = path / "bart_config.dat", []
    for key in signatures:
        tensors = (*saved[key].inputs.items(), *saved[key].outputs.items())
        fixtures.write_mapping(mapping, model, {name: info.name for name, info in tensors})
        sections.append(mapping.read_text().replace("serving_default", key, 1))
    mapping.write_text("".join(sections))


EXPORTERS: Mapping[Layout, Callable[[Fixture, Path], None]] = {
    "frozen": export_frozen,
    "checkpoint": fixtures.export_checkpoint,
    "resources": export_resources,
    "saved": fixtures.export_saved_model,
    "fed": export_fed,
    "two_signatures": export_two_signatures,
}


def describe(tensor: Tensor) -> Argument:
    """How BART sees an output: a last dimension of 2 makes a real tensor a pair."""
    shape = tuple(tensor.shape.as_list())
    if tensor.dtype.is_complex:
        return Argument(shape, "complex")
    return Argument(shape[:-1], "pair") if shape[-1:] == (2,) else Argument(shape, "real")


def complete(definition: Definition) -> Model:
    """The model, with the outputs that tracing its function reveals."""
    model = Model(
        name=definition.function.__name__,
        export=EXPORTERS[definition.layout],
        inputs=definition.inputs,
        outputs=[],
        function=definition.function,
        weights=definition.weights,
        jacobians=definition.jacobians,
        gradients=definition.gradients,
    )
    with tf.Graph().as_default():
        inputs = list(fixtures.placeholders(model, named=False).values())
        weights = {name: tf.constant(value) for name, value in model.weights.items()}
        return replace(model, outputs=[describe(t) for t in model.function(inputs, weights)])


# The ops that a file needs


@dataclass
class Scope:
    """A graph, or one call of a function."""

    nodes: Mapping[str, Any]
    library: Mapping[str, Any]
    arguments: Mapping[str, tuple["Scope", str]] = field(default_factory=dict)
    calls: dict[str, "Scope"] = field(default_factory=dict)
    seen: set[str] = field(default_factory=set)

    def needs(self, reference: str) -> Iterator[str]:
        """The ops behind a tensor or a control edge, apart from those already reported."""
        if reference in self.seen:
            return
        self.seen.add(reference)
        name, *port = reference.removeprefix("^").split(":")
        if name in self.arguments:
            caller, source = self.arguments[name]
            yield from caller.needs(source)
            return
        node = self.nodes[name]
        yield node.op
        sources = list(node.input)
        if node.op.endswith("PartitionedCall"):
            function = self.library[node.attr["f"].func.name]
            results = [f"^{effect}" for effect in function.control_ret.values()]
            if not reference.startswith("^"):
                output = function.signature.output_arg[int(port[-1]) if port else 0]
                results.append(function.ret[output.name])
            for result in results:
                yield from self.enter(node, function).needs(result)
            sources = [source for source in sources if source.startswith("^")]
        for source in sources:
            yield from self.needs(source)

    def enter(self, call: Any, function: Any) -> "Scope":
        if call.name not in self.calls:
            pairs = zip(function.signature.input_arg, call.input, strict=False)
            arguments = {argument.name: (self, source) for argument, source in pairs}
            nodes = {node.name: node for node in function.node_def}
            self.calls[call.name] = Scope(nodes, self.library, arguments)
        return self.calls[call.name]


def needed_ops(path: Path) -> set[str]:
    """The ops behind the BART names, and behind the restore op of a v1 checkpoint."""
    with fixtures.load(path) as (runner, tensors):
        graph = runner.graph.as_graph_def()
    library = {function.signature.name: function for function in graph.library.function}
    scope = Scope({node.name: node for node in graph.node}, library)
    roots = [tensor.name for tensor in tensors.values()]
    if "save/restore_all" in scope.nodes:
        roots.append("^save/restore_all")
    return {op for root in roots for op in scope.needs(root)}


# The expected arrays


@contextmanager
def in_double_precision(model: Model) -> Iterator[Map]:
    """The model's function, as a map of complex arrays."""
    with tf1.Session(graph=tf.Graph()) as runner:
        specs = [argument.spec("") for argument in model.inputs]
        inputs = [
            tf1.placeholder(tf.complex128 if spec.dtype.is_complex else tf.float64, spec.shape)
            for spec in specs
        ]
        run = runner.make_callable(fixtures.call_wide(model, inputs), inputs)

        def evaluate(arrays: Arrays) -> Arrays:
            pairs = zip(model.inputs, arrays, strict=True)
            return fixtures.decode_all(model.outputs, run(*[a.encode(x) for a, x in pairs]))

        yield evaluate


@contextmanager
def backward_pass(model: Model, path: Path, point: Point) -> Iterator[Map]:
    """The map from cotangents to adjoints that the exported gradients define."""
    with fixtures.load(path) as (runner, tensors):
        terms: list[Tensors] = [
            [t for name, t in tensors.items() if name.split("_")[:2] == ["grad", str(i)]]
            for i in range(len(model.inputs))
        ]

        def pull_back(cotangents: Arrays) -> Arrays:
            pairs = zip(model.feeds().items(), [*point.inputs, *cotangents], strict=True)
            feed = {tensors[name]: argument.encode(x) for (name, argument), x in pairs}
            sums = [sum(map(widen, values)) for values in runner.run(terms, feed)]
            return fixtures.decode_all(model.inputs, sums)

        yield pull_back


def saved_outputs(model: Model, path: Path, point: Point) -> Arrays:
    with fixtures.load(path) as (runner, tensors):
        pairs = enumerate(zip(model.inputs, point.inputs, strict=True))
        feed = {tensors[f"input_{i}"]: argument.encode(x) for i, (argument, x) in pairs}
        feed |= {
            tensors[f"grad_ys_{o}"]: model.outputs[o].encode(cotangent)
            for o, cotangent in enumerate(point.cotangents)
            if f"grad_ys_{o}" in tensors
        }
        values = runner.run([tensors[f"output_{o}"] for o in range(len(model.outputs))], feed)
    return fixtures.decode_all(model.outputs, values)


def differences(function: Map, inputs: Arrays, step: float) -> Map:
    """The derivative of a function, by central differences."""

    def derivative(tangents: Arrays) -> Arrays:
        pairs = list(zip(inputs, tangents, strict=True))
        ahead = function([widen(x) + step * widen(t) for x, t in pairs])
        behind = function([widen(x) - step * widen(t) for x, t in pairs])
        return [(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)]

    return derivative


def transpose(linear: Map, domain: Arrays, vectors: Arrays) -> Arrays:
    """Apply the adjoint of a real-linear map, which it probes with one unit vector at a time."""
    probe = [np.zeros(array.shape, np.complex128) for array in domain]
    results = [np.zeros_like(array) for array in probe]
    for array, result in zip(probe, results, strict=True):
        for index in np.ndindex(array.shape):
            for unit in (1, 1j):
                array[index] = unit
                result[index] += unit * fixtures.inner_product(linear(probe), vectors)
            array[index] = 0
    return results


def require_close(label: str, expected: Arrays, found: Arrays) -> float:
    """The worst error among the arrays, which must be within the tolerance."""
    errors = [nrmse([a], [b]) for a, b in zip(expected, found, strict=True)]
    for index, error in enumerate(errors):
        if expected[index].shape != found[index].shape or not error < TOLERANCE:
            raise SystemExit(f"{label} {index} is off by {error:.1e}")
    return max(errors)


def expected_arrays(model: Model, true_derivative: bool, path: Path, point: Point) -> Arrays:
    """Outputs, derivatives and adjoints, checked against the exported files."""
    with in_double_precision(model) as function:
        outputs = function([widen(x) for x in point.inputs])
        derivative = differences(function, point.inputs, STEP)
        derivatives = derivative(point.tangents)
        adjoints = transpose(derivative, point.inputs, point.cotangents)
        # A kink or a tie near the point shows up as a dependence on the step.
        coarse = differences(function, point.inputs, 5 * STEP)(point.tangents)
    checks = {
        "output": (outputs, saved_outputs(model, path, point)),
        "coarse derivative": (derivatives, coarse),
    }
    if model.jacobians is not None:
        checks["adjoint"] = (adjoints, fixtures.run_saved(model, path, point)[1])
    elif model.gradients != "none":
        with backward_pass(model, path, point) as pull_back:
            saved_derivatives = transpose(pull_back, point.cotangents, point.tangents)
            saved_adjoints = pull_back(point.cotangents)
        if true_derivative:
            checks["derivative"] = (derivatives, saved_derivatives)
            checks["adjoint"] = (adjoints, saved_adjoints)
        else:
            derivatives, adjoints = saved_derivatives, saved_adjoints
    worst = max(require_close(f"{model.name}: {name}", *checks[name]) for name in checks)
    print(f"{model.name}: {len(outputs)} outputs, worst error {worst:.1e}")
    return [*outputs, *derivatives, *adjoints]


def write_arrays(stem: Path, arrays: Arrays) -> None:
    """Write BART's multi-array pair of files."""
    shapes = [array.shape[::-1] or (1,) for array in arrays]
    lines = [
        "# Dimensions",
        str(sum(array.size for array in arrays)),
        "# SizesDimensions",
        " ".join(str(len(shape)) for shape in shapes),
        "# MultiDimensions",
        *(" ".join(map(str, shape)) for shape in shapes),
    ]
    stem.with_suffix(".hdr").write_text("\n".join(lines) + "\n")
    stem.with_suffix(".cfl").write_bytes(b"".join(np.asarray(a, "<c8").tobytes() for a in arrays))


def write_model(definition: Definition, root: Path) -> set[str]:
    """Replace the model's folder, and return the ops that the model needs."""
    model = complete(definition)
    path = root / model.name / "model"
    if path.parent.exists():
        shutil.rmtree(path.parent)
    path.parent.mkdir(parents=True)
    model.export(model, path)
    needed = needed_ops(path)
    if unlisted := needed.difference(OPS.split()):
        raise SystemExit(f"{model.name} needs unlisted ops: {sorted(unlisted)}")
    point = fixtures.draw_point(model)
    expected = expected_arrays(model, definition.true_derivative, path, point)
    given = [*point.inputs, *point.tangents, *point.cotangents]
    write_arrays(path.parent / "arrays", [*given, *expected])
    return needed


def main() -> None:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "models"
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    needed = {op for definition in DEFINITIONS for op in write_model(definition, root)}
    if missing := set(OPS.split()) - needed:
        raise SystemExit(f"no model needs {sorted(missing)}")


if __name__ == "__main__":
    main()
