#!/usr/bin/env bash
# usage: utils/install.sh build|wheel|test|lint|peers...
# Installs what is missing of those groups: system packages with apt, and
# Python packages and the tests' Vulkan device and ptxas into $VENV. With
# MLIR_DIR set, MLIR and clang are left out.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
venv=${VENV:-$here/../.venv}

fail() {
  echo "error: $*" >&2
  exit 1
}

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  else
    command -v sudo >/dev/null || fail "without sudo, run this as root: $*"
    sudo "$@"
  fi
}

apt_install() {
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "$@"
}

installed() {
  [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

available() {
  [[ $(LC_ALL=C apt-cache policy "$1") =~ Candidate:\ [0-9] ]]
}

# For releases whose own archive has no LLVM 22.
add_llvm_archive() {
  local codename key source=/etc/apt/sources.list.d/llvm-22.list
  local keyring=/usr/share/keyrings/apt.llvm.org.asc url=https://apt.llvm.org
  codename=$(. /etc/os-release && echo "${UBUNTU_CODENAME:-$VERSION_CODENAME}")
  echo "$codename does not package LLVM 22: adding $url as $source"
  apt_install ca-certificates curl
  # A source that does not exist would break every later `apt-get update`.
  curl -fsSL -o /dev/null "$url/$codename/dists/llvm-toolchain-$codename-22/Release" &&
    key=$(curl -fsSL "$url/llvm-snapshot.gpg.key") ||
    fail "cannot get LLVM 22 for $codename from $url; install MLIR 22 another" \
      "way and set MLIR_DIR to its lib/cmake/mlir folder"
  as_root tee "$keyring" >/dev/null <<<"$key"
  as_root tee "$source" >/dev/null \
    <<<"deb [signed-by=$keyring] $url/$codename/ llvm-toolchain-$codename-22 main"
  as_root apt-get update -qq
}

install_system_packages() {
  if ! command -v apt-get >/dev/null; then
    [ -n "${MLIR_DIR:-}" ] ||
      fail "this system has no apt. Install MLIR 22 and the equivalents of" \
        "$*, then set MLIR_DIR to MLIR's lib/cmake/mlir folder"
    return
  fi
  local package missing=()
  for package in "$@"; do
    installed "$package" || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing ${missing[*]}"
  as_root apt-get update -qq ||
    echo "warning: some package lists could not be updated" >&2
  for package in "${missing[@]}"; do
    if [[ $package == *-22* ]] && ! available "$package"; then
      add_llvm_archive
      break
    fi
  done
  apt_install "${missing[@]}"
}

install_python_packages() {
  local list=$here/requirements/$1.txt stamp=$venv/luminal-$1.txt
  cmp -s "$list" "$stamp" && return
  if [ ! -x "$venv/bin/pip" ]; then
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
      fail "Python 3.11 or newer is needed; make an environment with one and pass VENV=PATH"
    python3 -m venv "$venv"
  fi
  echo "Installing the Python packages of utils/requirements/$1.txt into $venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$list"
  cp "$list" "$stamp"
}

# usage: conda_create PREFIX SPEC...
conda_create() {
  local client
  for client in micromamba mamba conda; do
    if command -v "$client" >/dev/null; then
      "$client" create --yes --quiet --override-channels -c conda-forge -p "$@"
      return
    fi
  done
  install_python_packages conda
  "$venv/bin/python" "$here/install_conda.py" "$@"
}

# usage: install_conda_tools NAME
# Makes $venv/NAME of requirements/NAME.txt, and has export_NAME finish it.
install_conda_tools() {
  local list=$here/requirements/$1.txt prefix=$venv/$1
  local stamp=$prefix/luminal-$1.txt
  cmp -s "$list" "$stamp" && return
  echo "Installing the conda-forge packages of utils/requirements/$1.txt into $prefix"
  rm -rf "$prefix"
  conda_create "$prefix" $(grep -v '^#' "$list") ||
    fail "cannot get the packages of $list from conda-forge"
  # Only what is exported may stand in for the system's own programs and libraries.
  mkdir -p "$prefix"/exported/{bin,lib}
  "export_$1" "$prefix"
  cp "$list" "$stamp"
}

# In the layout that utils/with_vulkan.py expects.
export_vulkan() {
  ln -s "$1"/bin/spirv-* "$1/exported/bin"
  ln -s "$1"/lib/lib{stdc++.so.6,vulkan.so.1,VkLayer_khronos_validation.so} "$1/exported/lib"
  ln -s "$1"/share/vulkan/icd.d/lvp_icd.*json "$1/lavapipe.json"
}

export_cuda() {
  ln -s "$1"/bin/{ptxas,nvdisasm} "$1/exported/bin"
}

system=()
python=()
for group in "$@"; do
  case $group in
  build | wheel)
    [ "$group" = build ] || system+=(python3-dev python3-venv)
    system+=(cmake ninja-build g++ ccache python3 nlohmann-json3-dev zlib1g-dev libzstd-dev)
    system+=(libvulkan-dev libspirv-cross-c-shared-dev)
    [ -n "${MLIR_DIR:-}" ] ||
      system+=(clang-22 lld-22 llvm-22-dev llvm-22-tools libmlir-22-dev mlir-22-tools)
    ;;
  test)
    system+=(libgtest-dev libgmock-dev python3-dev python3-venv) python+=(test)
    # To link and run programs for AArch64.
    system+=(qemu-user libc6-dev-arm64-cross libstdc++-12-dev-arm64-cross)
    ;;
  lint) system+=(clang-format-22 clang-tidy-22 libclang-22-dev python3-venv) python+=(lint) ;;
  # torch.compile builds its kernels with g++, against Python's headers.
  peers) system+=(g++ python3-dev python3-venv) python+=(test peers) ;;
  *) fail "unknown group '$group'; the groups are build, wheel, test, lint and peers" ;;
  esac
done

install_system_packages "${system[@]}"
# The bash of macOS takes an empty array for an unset one.
for list in ${python[@]+"${python[@]}"}; do
  install_python_packages "$list"
done
if [[ " $* " == *" test "* ]]; then
  install_conda_tools vulkan
  # NVIDIA has no tools for macOS.
  [[ $OSTYPE != linux* ]] || install_conda_tools cuda
fi
