# shellcheck shell=sh
# Source this file: `. ./env` puts this bundle's fastnet, tests and mpirun on PATH.

# Only bash and zsh tell a sourced file its name. Other shells must be in the bundle's folder.
# shellcheck disable=SC3028,SC3054
fastnet_mpi=$(cd "$(dirname "${BASH_SOURCE:-$0}")" >/dev/null 2>&1 && pwd)
[ -x "$fastnet_mpi/bin/fastnet" ] || fastnet_mpi=$PWD

export PATH="$fastnet_mpi/bin:$PATH"
export OPAL_PREFIX="$fastnet_mpi" PRTE_PREFIX="$fastnet_mpi" PMIX_PREFIX="$fastnet_mpi"
export FASTNET_SOURCE_DIR="$fastnet_mpi"
if [ -d "$fastnet_mpi/cfg/corpus" ]; then export FASTNET_CORPUS_DIR="$fastnet_mpi/cfg/corpus"; fi

