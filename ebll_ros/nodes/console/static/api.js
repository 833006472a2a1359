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

export async function ask(name, values = {}) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const request = { method: "POST", headers, body: JSON.stringify(values) };
  const response = await fetch(`api/${name}`, request).catch(() => {
    throw new Error("The console does not answer. Is it still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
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
