// Shows the login or the console, as the node demands.
import { useState } from "preact/hooks";
import { ApiError, credentials, get, keepToken, post } from "../lib/api";
import { useEvent, useLoad } from "../lib/hooks";
import type { Me, NodeFacts } from "../lib/types";
import { Await } from "../ui/states";
import { Frame } from "./frame";
import { Login } from "./login";
import { Session } from "./session";

const CHECK_MS = 30_000;

async function identify(signal: AbortSignal) {
  try {
    return { ...(await get<Me>("me", signal)), ...(await get<NodeFacts>("node", signal)) };
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) return null;
    throw error;
  }
}

async function signOut() {
  await post("logout").catch(() => {}); // The token is forgotten here either way.
  keepToken(null);
  sessionStorage.clear();
  location.reload();
}

export function App() {
  const session = useLoad("me", identify, CHECK_MS);
  const [hasExpired, setExpired] = useState(false);
  useEvent(credentials, "expired", () => {
    setExpired(true);
    session.reload();
  });
  // Each page says for itself when the node is away.
  return (
    <Await on={{ ...session, error: session.data === undefined ? session.error : undefined }}>
      {(me) =>
        me ? (
          <Session.Provider value={me}>
            <Frame signOut={signOut} />
          </Session.Provider>
        ) : (
          <Login hasExpired={hasExpired} done={session.reload} />
        )
      }
    </Await>
  );
}
