# fish completion for tarn. It asks tarn itself, so it suits any version.
function __tarn_complete
    set -l words (commandline --tokenize --current-process --cut-at-cursor)
    set -l word (commandline --current-token --cut-at-cursor)
    set -l lines ($words[1] complete -- $words[2..] "$word" 2>/dev/null)
    if test "$lines[1]" = :files
        __fish_complete_path "$word"
    else
        string join \n -- $lines
    end
end
complete --command tarn --no-files --arguments '(__tarn_complete)'
