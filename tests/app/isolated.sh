#!/bin/sh
# Usage: isolated.sh [--two-hosts] COMMAND...
# Runs the command in namespaces of its own, so that mpirun listens on nothing else, and no process
# outlives it. With --two-hosts, Open MPI can also start ranks on the host 10.77.0.2, until the file
# `cut` appears in the working folder.
set -eu

if [ -z "${TABIYA_ISOLATED:-}" ]; then
  export TABIYA_ISOLATED=1
  exec unshare --map-root-user --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"
fi
PATH=$PATH:/usr/sbin
ip link set lo up
# Process numbers repeat in such namespaces, and Open MPI names its files by them.
export TMPDIR="$PWD" OMPI_MCA_btl_vader_backing_directory="$PWD"
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
export OMPI_MCA_plm=isolated OMPI_MCA_odls_base_sigkill_timeout=0
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
# Open MPI 5 leaves starting processes to PRRTE.
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe

if [ "$1" = --two-hosts ]; then
  shift
  hostname near
  unshare --net --uts sh -c 'hostname far; touch ready; exec sleep infinity' &
  far=$!
  while [ ! -e ready ]; do sleep 0.01; done
  ip link add near type veth peer name far netns $far
  ip address add 10.77.0.1/24 dev near
  ip link set near up
  nsenter --target $far --net sh -c \
    'ip link set lo up; ip address add 10.77.0.2/24 dev far; ip link set far up'
  printf '#!/bin/sh\nshift\nexec nsenter --target %s --net --uts sh -c "$*"\n' $far >agent
  chmod +x agent
  export OMPI_MCA_plm=rsh OMPI_MCA_plm_rsh_agent="$PWD/agent" OMPI_MCA_btl=self,tcp
  export PRTE_MCA_plm=ssh PRTE_MCA_plm_ssh_agent="$PWD/agent" PRTE_MCA_prte_if_include=10.77.0.0/24
  export OMPI_MCA_oob_tcp_if_include=10.77.0.0/24 OMPI_MCA_btl_tcp_if_include=10.77.0.0/24
  (
    while [ ! -e cut ]; do sleep 0.05; done
    ip link set near down
  ) &
fi

# Not exec: the first process of a namespace hears no signal that it does not catch.
"$@"
