#compdef tarn
# zsh completion for tarn. It asks tarn itself, so it suits any version.
_tarn() {
    local -a lines=(${(f)"$(${~words[1]} complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
    if [[ $lines[1] == :files ]]; then
        _files
    else
        lines=("${(@)lines/$'\t'/:}")
        _describe tarn lines
    fi
}
if [[ $funcstack[1] == _tarn ]]; then _tarn "$@"; else compdef _tarn tarn; fi
