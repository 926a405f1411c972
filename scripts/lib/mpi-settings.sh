# shellcheck shell=sh
# Open MPI's settings, for scripts/env and a bundle's env. What is already set is left alone.
# It expects $fastnet_mpi to be the prefix of the MPI in use.

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

# A master mostly waits, so there may be more ranks than cores; and a rank bound to one core would
# run all its threads there. The first two lines are for Open MPI 5, the others for 4.
export PRTE_MCA_rmaps_default_mapping_policy="${PRTE_MCA_rmaps_default_mapping_policy:-:oversubscribe}"
export PRTE_MCA_hwloc_default_binding_policy="${PRTE_MCA_hwloc_default_binding_policy:-none}"
if [ ! -e "${fastnet_mpi:?}/bin/prterun" ]; then
  export OMPI_MCA_rmaps_base_oversubscribe="${OMPI_MCA_rmaps_base_oversubscribe:-1}"
  export OMPI_MCA_hwloc_base_binding_policy="${OMPI_MCA_hwloc_base_binding_policy:-none}"
fi

# Without these, mpirun waits on and on for a host whose link is cut.
export PRTE_MCA_oob_tcp_keepalive_time="${PRTE_MCA_oob_tcp_keepalive_time:-15}"
export PRTE_MCA_oob_tcp_keepalive_intvl="${PRTE_MCA_oob_tcp_keepalive_intvl:-5}"
export PRTE_MCA_oob_tcp_keepalive_probes="${PRTE_MCA_oob_tcp_keepalive_probes:-4}"

# sshd gives the ranks on other hosts a bare environment, and mpirun adds only its own variables.
fastnet_forwarded='OMPI_*,OPAL_*,PATH,LD_LIBRARY_PATH,FASTNET_*,NCCL_*,UCX_*,CUDNN_*,OMP_*'
export PMIX_MCA_pmdl_ompi_include_envars="${PMIX_MCA_pmdl_ompi_include_envars:-$fastnet_forwarded}"
unset fastnet_forwarded

# conda-forge's build ships with CUDA support off. A cluster's own MPI keeps its site's settings.
if grep -qs '^opal_cuda_support *= *0' "$fastnet_mpi/etc/openmpi-mca-params.conf"; then
  # ob1 carries device buffers, and is the one layer that works under --with-ft ulfm.
  # `fastnet launch` is told that this is only a default, since it picks UCX on an RDMA network.
  if [ -z "${OMPI_MCA_pml:-}" ]; then export OMPI_MCA_pml=ob1 FASTNET_DEFAULT_PML=ob1; fi
  if [ "$OMPI_MCA_pml" = ob1 ]; then
    # UCX is then unused, yet would spend 0.4 s of each process's start on its memory hooks.
    export UCX_MEM_EVENTS="${UCX_MEM_EVENTS:-no}" UCX_MEM_MMAP_HOOK_MODE="${UCX_MEM_MMAP_HOOK_MODE:-none}"
  fi
  if [ -e /dev/nvidiactl ] || [ -e /dev/dxg ]; then
    export OMPI_MCA_opal_cuda_support="${OMPI_MCA_opal_cuda_support:-1}"
    # A rank on sm beside ranks on smcuda crashes Open MPI.
    export OMPI_MCA_btl="${OMPI_MCA_btl:-^ofi,uct,sm}"
  fi
  # This leaves self, tcp, and smcuda or else sm. Naming smcuda would be fatal without a driver.
  export OMPI_MCA_btl="${OMPI_MCA_btl:-^ofi,uct}"
  # Local IPv6 addresses make tcp print an error per pair of ranks, so IPv6 is left on only for a
  # host that has a global address and no IPv4 route.
  if grep -qsv '^Iface' /proc/net/route || ! grep -qs '^\S* \S* \S* 00 ' /proc/net/if_inet6; then
    export OMPI_MCA_btl_tcp_disable_family="${OMPI_MCA_btl_tcp_disable_family:-6}"
  fi
fi
unset fastnet_mpi
