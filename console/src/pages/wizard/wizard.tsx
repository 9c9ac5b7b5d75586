// Follows a database in three steps, and then shows its job, where the load can be watched.
import { useEffect, useRef, useState } from "preact/hooks";
import { go } from "../../lib/route";
import { Page } from "../../ui/layout";
import { toast } from "../../ui/toast";
import { ConnectStep } from "./connect";
import { PickStep } from "./pick";
import type { Choices, Connection, Plan, PlannedTable } from "./plan";
import { ShapeStep } from "./shape";

const STEPS = ["Connect", "Pick tables", "Map columns", "Watch the load"];
const BLANK: Connection = {
  system: "postgres",
  host: "",
  port: "",
  database: "",
  user: "",
  password: "",
  sslmode: "prefer",
  name: "",
};

export function WizardPage() {
  const [step, setStep] = useState(0);
  const [connection, setConnection] = useState(BLANK);
  const [all, setAll] = useState<PlannedTable[]>([]);
  const [choices, change] = useState<Choices>({ picked: [], followsNew: true, shapes: {} });
  const steps = useRef<HTMLOListElement>(null);
  // The button that led here has gone, so the focus goes to the top of the new step.
  useEffect(() => {
    if (step > 0) steps.current?.focus();
  }, [step]);

  const connected = ({ tables }: Plan) => {
    setAll(tables.toSorted((a, b) => (a.source < b.source ? -1 : 1)));
    change({
      picked: tables.flatMap(({ source, message }) => (message ? [] : source)).sort(),
      followsNew: true,
      shapes: {},
    });
    setStep(1);
  };
  const started = () => {
    toast("The load has begun");
    go("jobs", connection.name);
  };
  const shared = { all, choices, change, back: () => setStep(step - 1) };
  return (
    <Page title="Follow a database">
      <ol ref={steps} class="steps" tabIndex={-1}>
        {STEPS.map((title, index) => (
          <li
            key={title}
            class={index < step ? "past" : undefined}
            aria-current={index === step ? "step" : undefined}
          >
            {title}
          </li>
        ))}
      </ol>
      {step === 0 && <ConnectStep connection={connection} change={setConnection} done={connected} />}
      {step === 1 && <PickStep {...shared} done={() => setStep(2)} />}
      {step === 2 && <ShapeStep {...shared} connection={connection} done={started} />}
    </Page>
  );
}
