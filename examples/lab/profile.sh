# Preloads Deft in every login shell. Install it as /etc/profile.d/deft.sh.
# shellcheck shell=sh

# `deft run` finds the library, keeps other preloads, and never adds it twice. If it fails, the login goes on without Deft.
if command -v deft >/dev/null && deft_preload=$(deft run --gpu off -- printenv LD_PRELOAD); then
    export LD_PRELOAD="$deft_preload"
fi
unset deft_preload
