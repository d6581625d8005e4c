#!/bin/sh
# Seeds each fuzzer's corpus afresh and runs it. An input that fails is left in the build folder.
# Usage: run.sh BUILD_FOLDER LIBFUZZER_OPTIONS...
set -eu

here=$(cd "$(dirname "$0")" && pwd)
cd "$1"
shift

rm -rf corpus
mkdir -p corpus/fatbin corpus/launch corpus/npy corpus/ptx corpus/sass
split -l 1 "$here/statements.txt" corpus/ptx/
nvcc -arch=compute_100a -lineinfo -ptx "$here/../subject.cu" -o corpus/ptx/subject
for mode in none speed default; do
  fatbinary --create=corpus/fatbin/$mode --compress-mode=$mode --image3=kind=ptx,sm=100a,file=corpus/ptx/subject
done
ptxas -arch=sm_100a -lineinfo corpus/ptx/subject -o corpus/fatbin/cubin
nvdisasm -c -hex -gp corpus/fatbin/cubin | tr -s " " | head -n 300 >corpus/sass/seed
nvcc -arch=sm_100a -fatbin "$here/../subject.cu" -o corpus/fatbin/both
cp "$here/launch.json" corpus/launch
printf "\223NUMPY\001\000\070\000{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2)}abcdefgh" >corpus/npy/seed

mkdir corpus/layout corpus/suppressions corpus/tensors
split -l 1 "$here/layouts.txt" corpus/layout/
echo '{"version": 1, "silence": [{"rule": "hang", "file": "a.cu", "line": 3}]}' >corpus/suppressions/seed
cp "$here"/../../fmha/archives/*.npz corpus/npy/seed corpus/tensors
printf '\074\0\0\0\0\0\0\0{"q":{"dtype":"BF16","shape":[2,1],"data_offsets":[0,4]}}   abcd' >corpus/tensors/safetensors

for input in fatbin launch layout npy ptx sass suppressions tensors; do
  if ! ./fuzz-$input -timeout=20 -print_final_stats=1 "$@" corpus/$input >$input.log 2>&1; then
    tail -n 60 $input.log
    exit 1
  fi
  echo "$input: $(sed -n 's/^stat::number_of_executed_units: *//p' $input.log) inputs, no fault"
done
