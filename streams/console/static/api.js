// The token lasts as long as the tab.
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => (value ? sessionStorage.setItem("token", value) : sessionStorage.removeItem("token")),
};

export async function request(path, body) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const response = await fetch(`api/${path}`, { method: body ? "POST" : "GET", headers, body }).catch(() => {
    throw new Error("The worker does not answer.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const ask = async (path, body) => (await request(path, body)).json();
