# Completion of deft for fish. The command itself says what may follow; cli/help/help.hpp has the protocol.

function __deft_complete
    set -l typed (commandline --current-token --cut-at-cursor)
    set -l words (commandline --current-process --tokenize --cut-at-cursor) "$typed"
    set -l answer ($words[1] __complete $words[2..-1] 2>/dev/null)
    switch "$answer[1]"
        case words
            string join \n -- $answer[2..-1]
        case 'command *'
            set -l first (math (count $words) + 1 - (string replace 'command ' '' $answer[1]))
            set -l earlier (string escape -- $words[$first..-1])
            set -e earlier[-1]
            complete --do-complete (string join ' ' -- $earlier "$typed")
        case files
            __fish_complete_path "$typed"
    end
end

complete --command deft --no-files --arguments '(__deft_complete)'
