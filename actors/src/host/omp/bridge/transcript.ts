// Reads and changes the main agent's conversation.
//
// omp's running loop has a list of its own, and omp stores messages as it hears of them. So in a turn an edit waits
// for the next model call: it goes into the loop's list as that call is prepared, and into omp's own list and its
// file once omp has caught up.

import { areFunctions, shared } from "./channel.ts";
import { blocksOf, fromChat, noUsage, toChat } from "./messages.ts";
import type { ChatMessage } from "./protocol.d.ts";
import type { Api, Message, Session } from "./types.ts";

interface Edit {
  /** It stands for the first `covers` messages. */
  replacement?: { messages: Message[]; covers: number };
  appended: Message[];
}

function applied(messages: Message[], edit?: Edit): Message[] {
  const { messages: head = [], covers = 0 } = edit?.replacement ?? {};
  return [...head, ...messages.slice(covers), ...(edit?.appended ?? [])];
}

/** Without the last answer, if some of its tool calls have no result yet. */
function finished(messages: Message[]): Message[] {
  const at = messages.findLastIndex((message) => message.role === "assistant");
  const calls = at < 0 ? [] : blocksOf(messages[at].content).filter((block) => block.type === "toolCall");
  const results = new Set(messages.slice(at).map((message) => message.toolCallId));
  return calls.every((call) => results.has(call.id)) ? messages : messages.slice(0, at);
}

export class Transcript {
  private waiting?: Edit;
  /** The loop has it, and omp's own list does not. */
  private staged?: Edit;
  private readonly sessionId: string;

  constructor(
    private readonly pi: Api,
    private readonly session: Session,
  ) {
    const { sessionManager: file, extensionRunner: runner, agent } = session;
    const parts = [file.appendMessage, file.appendResetBoundary, file.ensureOnDisk, file.flush, agent.replaceMessages];
    if (!areFunctions(...parts, session.settleInFlightMessagePersistence, pi.pi.convertToLlm))
      throw new Error("missing");
    this.sessionId = file.getSessionId();
    const emit = runner.emitContext.bind(runner);
    runner.emitContext = (messages) => {
      if (this.waiting && !this.staged && session.isStreaming) {
        messages.splice(0, messages.length, ...applied(messages, this.waiting));
        this.staged = this.waiting;
        this.waiting = undefined;
      }
      return emit(messages);
    };
  }

  private stored(): Message[] {
    const messages = applied(this.session.messages, this.staged);
    return this.session.isStreaming ? finished(messages) : messages;
  }

  private current(): Message[] {
    return this.pi.pi.convertToLlm(applied(this.stored(), this.waiting));
  }

  read(): ChatMessage[] {
    const isSpoken = (message: ChatMessage): boolean => message.content !== null || !!message.tool_calls;
    const chat = this.current().map(toChat).filter(isSpoken);
    // A turn that was cut off leaves calls with no result, which no provider takes.
    const answered = new Set(chat.map((message) => message.tool_call_id));
    for (const message of chat) {
      const calls = message.tool_calls?.filter((call) => answered.has(call.id));
      message.tool_calls = calls?.length ? calls : undefined;
    }
    return chat.filter(isSpoken);
  }

  async append(messages: Message[]): Promise<void> {
    this.waiting = { ...this.waiting, appended: [...(this.waiting?.appended ?? []), ...messages] };
    await this.settle();
  }

  async replace(chat: ChatMessage[]): Promise<void> {
    const messages = fromChat(chat, shared.context?.model, this.current());
    this.waiting = { replacement: { messages, covers: this.stored().length }, appended: [] };
    await this.settle();
  }

  private async settle(): Promise<void> {
    if (!this.session.isStreaming) await this.store(true);
  }

  /** Stores the edit that the loop has. With no loop running, the one that waits can be stored too. */
  async store(alsoWaiting: boolean): Promise<void> {
    if (!this.staged && !(alsoWaiting && this.waiting)) return;
    const { session } = this;
    await new Promise(setImmediate);
    await session.settleInFlightMessagePersistence();
    // A cancel takes omp to another session for a moment.
    if (session.sessionManager.getSessionId() !== this.sessionId) return;
    if (this.staged) this.write(this.staged);
    if (alsoWaiting && this.waiting) this.write(this.waiting);
    this.staged = undefined;
    if (alsoWaiting) this.waiting = undefined;
    await session.sessionManager.ensureOnDisk();
    await session.sessionManager.flush();
  }

  private write(edit: Edit): void {
    const { agent, sessionManager: file } = this.session;
    let messages = applied(this.session.messages, edit);
    if (edit.replacement) {
      // Or omp would count it again, and take the old size of the context for the new.
      messages = this.pi.pi.convertToLlm(messages).map((it) => (it.usage ? { ...it, usage: noUsage() } : it));
      file.appendResetBoundary();
    }
    for (const message of edit.replacement ? messages : edit.appended) file.appendMessage(message);
    agent.replaceMessages(messages);
  }
}
