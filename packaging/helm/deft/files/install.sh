#!/bin/sh
# Puts Deft on a node whose folders are mounted under /node. The DaemonSet runs it each time its pod starts.
set -eu

# The rule for systemd that this also writes goes nowhere: the pod starts again after each boot.
deft setup --root /node >/dev/null

# Running pods have the old files mapped, so each is written under another name and then renamed.
cd /node/opt/deft
rm -rf .new
mkdir -p .new bin lib
install -m 755 /usr/local/bin/deft /usr/local/lib/libdeft*.so .new
printf %s "$SETTINGS" >.new/deft.conf
chmod 755 . bin lib
chmod 644 .new/deft.conf

# Every process of a pod will load the library, so one that cannot be loaded must not replace one that can.
if ! LD_PRELOAD=$PWD/.new/libdeft.so grep -q libdeft.so /proc/self/maps; then
    echo "The library cannot be loaded, and is not installed. If hostPaths.library is mounted noexec, change it." >&2
    exit 1
fi

sync .new/*
mv .new/*.so lib
mv .new/deft bin
mv .new/deft.conf .
rmdir .new
echo "Installed $(deft --version)"
