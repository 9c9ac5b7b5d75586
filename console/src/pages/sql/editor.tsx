import {
  acceptCompletion,
  autocompletion,
  type CompletionSource,
  closeBrackets,
  closeCompletion,
} from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { keywordCompletionSource, SQLDialect } from "@codemirror/lang-sql";
import { bracketMatching } from "@codemirror/language";
import { EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { useLayoutEffect, useRef } from "preact/hooks";
import { editorTheme } from "./editor-theme";

const dialect = SQLDialect.define({
  keywords:
    `all and anti as asc asof between by case cast columns cross desc describe distinct else end except exclude
    exists explain filter from full group having ilike in inner intersect interval is join left like limit not nulls
    offset on or order over partition pivot qualify right sample select semi set show summarize tables then union
    unpivot using values when where window with`.replace(/\s+/g, " "),
  types: "bigint blob boolean date decimal double integer json timestamp timestamptz uuid varchar",
  doubleDollarQuotedStrings: true,
});

// Typing over coloured text, Chromium would keep the colour in a style attribute, which the policy refuses.
const typeOverSelection = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, view) {
    if (inputType !== "insertText" || !data || view.state.selection.main.empty) return false;
    view.dispatch(view.state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
    return true;
  },
});

interface EditorProps {
  text: string;
  change: (text: string) => void;
  run: () => void;
  complete: CompletionSource;
}

export function Editor(props: EditorProps) {
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView | null>(null);
  const latest = useRef(props);
  latest.current = props;

  useLayoutEffect(() => {
    // In a shadow root the editor's styles are objects, which the security policy allows, and not <style> text.
    const root = (host.current as HTMLDivElement).attachShadow({ mode: "open" });
    const run = (target: EditorView) => {
      closeCompletion(target);
      latest.current.run();
      return true;
    };
    const editor = new EditorView({
      root,
      parent: root,
      doc: latest.current.text,
      selection: { anchor: latest.current.text.length },
      extensions: [
        // Tab takes a completion, and otherwise moves on, so that the editor never traps the focus.
        keymap.of([
          { key: "Mod-Enter", run },
          { key: "Tab", run: acceptCompletion },
          ...defaultKeymap,
          ...historyKeymap,
        ]),
        autocompletion({
          icons: false,
          override: [(context) => latest.current.complete(context), keywordCompletionSource(dialect, true)],
        }),
        [dialect.language, history(), lineNumbers(), bracketMatching(), closeBrackets(), editorTheme],
        typeOverSelection,
        placeholder("SELECT … FROM …"),
        EditorView.contentAttributes.of({ "aria-label": "Query" }),
        EditorView.updateListener.of(
          ({ docChanged, state }) => docChanged && latest.current.change(state.doc.toString()),
        ),
      ],
    });
    view.current = editor;
    editor.focus();
    return () => editor.destroy();
  }, []);

  useLayoutEffect(() => {
    const editor = view.current;
    if (editor && editor.state.doc.toString() !== props.text)
      editor.dispatch({ changes: { from: 0, to: editor.state.doc.length, insert: props.text } });
  }, [props.text]);

  return <div ref={host} class="editor" />;
}
