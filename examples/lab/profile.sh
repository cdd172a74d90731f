# Preloads Deft in every login shell. Install it as /etc/profile.d/deft.sh.
# shellcheck shell=sh

# `deft run` finds the library, keeps other preloads, and never adds it twice. It gets none of the user's variables, so
# that a wrong one cannot leave the shell without Deft. If it fails all the same, the login goes on.
if command -v deft >/dev/null &&
    deft_preload=$(env -i PATH="$PATH" LD_PRELOAD="${LD_PRELOAD-}" deft run --mode off -- printenv LD_PRELOAD); then
    export LD_PRELOAD="$deft_preload"
fi
unset deft_preload
