// Requests to the console's server.

// Moves the token from the address bar into this tab's session storage.
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    sessionStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname);
  }
}
takeToken();
addEventListener("hashchange", takeToken);

const GLANCE_MS = 12_000;

export function ask(name, values = {}, signal = null) {
  return post(name, { "Content-Type": "application/json" }, JSON.stringify(values), signal);
}

// For what the page asks over and over. A dead link would otherwise leave the last picture looking live.
export const glance = (name, values) => ask(name, values, AbortSignal.timeout(GLANCE_MS));

export function upload(path, files) {
  const body = new FormData();
  // Encoded, since a multipart header cannot carry every character of a name.
  for (const file of files) body.append("file", file, encodeURIComponent(file.name));
  return post(path, { "X-Requested-With": "fetch" }, body);
}

async function post(path, headers, body, signal) {
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const unanswered = () => {
    throw new Error("The console does not answer. Is it still running?");
  };
  const response = await fetch(`api/${path}`, { method: "POST", headers, body, signal }).catch(unanswered);
  const reply = await response.text().catch(unanswered);
  if (!response.ok) throw new Error(reply);
  return JSON.parse(reply);
}

// Repeats `step`, never overlapping, so that a slow link lowers the frame rate and builds no backlog.
export async function poll(milliseconds, step, onError) {
  for (;;) {
    let pause = milliseconds;
    await step().catch((error) => {
      onError(error);
      pause = 1000;
    });
    await new Promise((resolve) => setTimeout(resolve, pause));
    // A hidden tab waits here, and the server then unsubscribes from the camera.
    await new Promise(requestAnimationFrame);
  }
}
