# Completion of deft for bash. The command itself says what may follow; cli/help/help.hpp has the protocol.
# shellcheck shell=bash

_deft() {
    # bash splits words at = and :, so those that no space parts are joined again.
    local words=() starts=() rest=${COMP_LINE:0:COMP_POINT} index word
    for ((index = 0; index <= COMP_CWORD; index++)); do
        if ((index == 0)) || [[ $rest == [[:space:]]* ]]; then
            words+=("")
            starts+=("$index")
            rest=${rest#"${rest%%[![:space:]]*}"}
        fi
        word=${rest:0:${#COMP_WORDS[index]}}
        words[-1]+=$word
        rest=${rest:${#word}}
    done

    local answer line typed=${words[-1]}
    mapfile -t answer < <("${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
    COMPREPLY=()
    case ${answer[0]-} in
    words)
        for line in "${answer[@]:1}"; do
            word=${line%%$'\t'*}
            if [[ $word == "$typed"* ]]; then
                COMPREPLY+=("${word:${#typed}-${#2}}")
            fi
        done
        ;;
    command*)
        if declare -F _command_offset >/dev/null; then # From bash-completion.
            _command_offset "${starts[-${answer[0]#command }]}"
        elif [[ ${answer[0]} == "command 1" ]]; then
            mapfile -t COMPREPLY < <(compgen -c -- "$2")
        else
            compopt -o default
        fi
        ;;
    files) compopt -o default ;;
    esac
}

complete -F _deft deft
