#!/usr/bin/env bash
# Builds the conformance test and the benchmark into FOLDER, for a machine that has a GPU and no cargo.
# There, FOLDER/run checks the results and prints the times. It needs a Vulkan driver and Python 3.11.
set -euo pipefail
[ $# = 1 ] || { echo "usage: $0 FOLDER" >&2; exit 2; }
mkdir -p "$1/peer"
folder=$(realpath "$1")
cd "$(dirname "$0")"

for target in test=conformance bench=workloads; do
    executable=$(cargo build --profile bench "--$target" --message-format json-render-diagnostics |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' | tail -n 1)
    install -s "$executable" "$folder/${target#*=}"
done
cp against_jax.py "$folder"
cp peer/{compare.py,peer_jax.py,expected.jsonl} "$folder/peer"

cat >"$folder/run" <<'END'
#!/usr/bin/env bash
# Arguments go to the benchmark. PYTHON names a Python that has JAX with CUDA, if there is one.
set -euo pipefail
cd "$(dirname "$0")"
COVECTOR_REQUIRE_VULKAN=1 ./conformance vulkan
"${PYTHON:-python3}" against_jax.py --device gpu --executable ./workloads "$@"
END
chmod +x "$folder/run"
echo "Copy $folder ($(du -sh "$folder" | cut -f 1)) to the machine, and start its run."
