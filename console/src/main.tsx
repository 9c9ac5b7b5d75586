import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/shell.css";
import "./styles/content.css";
import "./styles/overview.css";
import "./styles/table.css";
import "./styles/sql.css";
import "./styles/jobs.css";
import "./styles/wizard.css";
import { render } from "preact";
import { readsExactly } from "./lib/json";
import { App } from "./shell/app";
import { applyTheme } from "./shell/theme";
import { Empty } from "./ui/states";

applyTheme();
render(
  readsExactly() ? (
    <App />
  ) : (
    <Empty icon="alert" title="This browser would round large numbers">
      The console needs Chrome 123, Firefox 135, Safari 18.4 or later.
    </Empty>
  ),
  document.body,
);
