# bash completion for tarn. It asks tarn itself, so it suits any version.
_tarn() {
    local word=${COMP_WORDS[COMP_CWORD]} words lines
    # Bash splits COMP_WORDS at "=" and ":", so the words come from the line.
    read -ra words <<<"${COMP_LINE:0:COMP_POINT}."
    words[-1]=${words[-1]%.}
    mapfile -t lines < <("$1" complete -- "${words[@]:1}" 2>/dev/null)
    COMPREPLY=("${lines[@]%%$'\t'*}")
    if [[ ${lines[0]-} == :files ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -f -- "$word")
    fi
}
complete -F _tarn tarn
