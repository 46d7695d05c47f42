// Vercel's AI SDK with its defaults: a tool loop, and then a second question on that history.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, name, question] = process.argv.slice(1);
const calls = [];
const sent = [];
const watch = (url, request) => (sent.push(JSON.parse(request.body)), fetch(url, request));
const get_weather = tool({
  description: "Get the current weather in a city.",
  inputSchema: z.object({ city: z.string() }),
  execute: (input) => (calls.push(input), { temperature: 37 }),
});
const model = createOpenAI({ baseURL, apiKey: "unused", fetch: watch })(name);
const settings = { model, tools: { get_weather }, maxOutputTokens: 40, stopWhen: stepCountIs(3) };

const messages = [{ role: "user", content: question }];
const first = streamText({ ...settings, messages });
const answers = [await first.text];
const followUp = { role: "user", content: "Repeat the number that you just said." };
const second = await generateText({ ...settings, messages: [...messages, ...(await first.responseMessages), followUp] });
console.log(JSON.stringify({ calls, answers: [...answers, second.text], last: sent.at(-1) }));
