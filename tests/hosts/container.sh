#!/bin/bash
# Runs the behaviour suite in a real container with Docker's default restrictions and no network,
# first as root and then as an ordinary user. Needs root, podman and runc.
#
#     tests/hosts/container.sh SCRATCH-FOLDER [PYTEST-ARGUMENTS...]
set -euo pipefail
source "$(dirname "$0")/root.sh"

capabilities=AUDIT_WRITE,CHOWN,DAC_OVERRIDE,FOWNER,FSETID,KILL,MKNOD,NET_BIND_SERVICE,NET_RAW
capabilities+=,SETFCAP,SETGID,SETPCAP,SETUID,SYS_CHROOT

# Podman's own allowlist, less the calls that Docker's keeps from a container without added capabilities.
seccomp_profile() {
    python3 - <<'PYTHON'
import errno, json

REFUSED = """
    unshare setns mount umount umount2 pivot_root fsopen fsconfig fsmount fspick move_mount open_tree
    mount_setattr pidfd_getfd kcmp keyctl add_key request_key io_uring_setup io_uring_enter io_uring_register
""".split()
NAMESPACE_FLAGS = 0x7E020000

with open("/usr/share/containers/seccomp.json") as file:
    profile = json.load(file)
for rule in profile["syscalls"]:
    rule["names"] = [name for name in rule["names"] if name not in (*REFUSED, "clone", "clone3")]
no_namespaces = {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": NAMESPACE_FLAGS, "valueTwo": 0}
profile["syscalls"] = [rule for rule in profile["syscalls"] if rule["names"]] + [
    {"names": ["clone"], "action": "SCMP_ACT_ALLOW", "args": [no_namespaces]},
    {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": errno.ENOSYS},
]
profile.update(defaultErrnoRet=errno.EPERM, defaultErrno="EPERM")
print(json.dumps(profile))
PYTHON
}

contained() {
    local user=$1
    shift
    podman --root "$scratch/podman/storage" --runroot "$scratch/podman/run" --tmpdir "$scratch/podman/tmp" \
        --runtime runc --storage-driver vfs --cgroup-manager cgroupfs --events-backend none \
        run --rm --user "$user" --network none --ulimit nofile=1024:1024 --ulimit nproc=4096:4096 \
        --cap-drop ALL --cap-add $capabilities --security-opt seccomp="$scratch/seccomp.json" \
        --add-host rebind.test:127.0.0.1 --rootfs "$root" \
        setpriv --inh-caps -all --ambient-caps -all "$@"  # Podman hands them to ordinary users too.
}

prepare_root
seccomp_profile >"$scratch/seccomp.json"
status=0
for user in root tester; do
    contained $user "${suite[@]}" || status=1
done
exit $status
