#compdef deft
# Completion of deft for zsh. The command itself says what may follow; cli/help/help.hpp has the protocol.

local -a answer candidates
answer=("${(@f)$(${~words[1]} __complete "${(@)words[2,CURRENT]}" 2>/dev/null)}")
case $answer[1] in
words)
    candidates=("${(@)${(@)answer[2,-1]%$'\t'}/$'\t'/:}")
    _describe deft candidates
    ;;
command*)
    shift $((CURRENT - ${answer[1]#command })) words
    CURRENT=${answer[1]#command }
    _normal
    ;;
files)
    compset -P '--[^=]#='
    _files
    ;;
esac
