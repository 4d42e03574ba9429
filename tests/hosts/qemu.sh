#!/bin/bash
# Runs the behaviour suite under Debian 12's 6.1 kernel, emulated and with no network device.
# Needs root on Debian 12 for x86-64, qemu-system-x86 and e2fsprogs. The kernel is unpacked, not installed.
#
#     tests/hosts/qemu.sh SCRATCH-FOLDER [PYTEST-ARGUMENTS...]
set -euo pipefail
source "$(dirname "$0")/root.sh"

# The cloud build has NVMe and ext4 built in, so it boots without an initramfs.
fetch_kernel() {
    local package
    package=$(apt-cache depends linux-image-cloud-amd64 | grep -o 'linux-image-6\.1\..*')
    (cd "$scratch" && apt-get download "$package" && dpkg-deb -x "$package"_*.deb kernel)
    cp -a "$scratch/kernel/lib/modules" "$root/usr/lib/"
    inside depmod "${package#linux-image-}"
}

write_init() {
    cat >"$root/init" <<INIT
#!/bin/bash
export PATH=/usr/bin:/usr/sbin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
echo +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
mountpoint -q /dev || mount -t devtmpfs devtmpfs /dev
mkdir -p /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin; ln -s fd/1 /dev/stdout; ln -s fd/2 /dev/stderr
ip link set lo up
${suite[*]@Q} </dev/null 2>&1 | cat
echo "pytest exited with \${PIPESTATUS[0]}"
stty sane  # Waits for the console to drain.
echo o >/proc/sysrq-trigger
sleep 60
INIT
    chmod +x "$root/init"
}

prepare_root
[[ -d $scratch/kernel ]] || fetch_kernel
write_init
rm -f "$scratch/disk"
mke2fs -q -t ext4 -d "$root" "$scratch/disk" 4G
qemu-system-x86_64 -accel tcg -smp "${CPUS:-1}" -m 2G -nodefaults -nic none -display none -no-reboot \
    -serial stdio -drive "file=$scratch/disk,format=raw,if=none,id=disk,cache=unsafe" \
    -device nvme,drive=disk,serial=root -kernel "$scratch"/kernel/boot/vmlinuz-* \
    -append 'root=/dev/nvme0n1 rootwait rw init=/init console=ttyS0 quiet panic=-1' </dev/null |
    tee "$scratch/qemu.log"
grep -q '^pytest exited with 0' "$scratch/qemu.log"
