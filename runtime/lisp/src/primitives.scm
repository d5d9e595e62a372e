;; What scripts can do to a session. Each is an operation of the supervisor.

(%define-primitive (ref data . keys) "(ref data key …)"
  "Looks into hashes by symbol and into lists by index. What is missing or null is `#false`."
  (foldl (lambda (key data)
           (let ([found (cond
                          [(hash? data) (hash-try-get data key)]
                          [(and (list? data) (integer? key) (< -1 key (length data))) (list-ref data key)]
                          [else #f])])
             (if (void? found) #f found)))
         data
         keys))

(%define-primitive (operation method params) "(operation method params)"
  "Calls any of the [operations](operations.md), as the operator."
  (%wait (list 'call method params)))

(define (%on-session method . params)
  (unless (or *session* %busy) (error "there is no current session"))
  (operation (string-append "omp.sessions." method) (apply hash 'id *session* params)))

(define (%or-null value) (or value void))

(%define-primitive (session) "(session)"
  "The current session's snapshot, with `id`, `cwd`, `model`, `title`, `usage` and the rest. `*session*` is its id."
  (ref (%on-session "get") 'session))

(%define-primitive (subagent) "(subagent)"
  "The name of the subagent that this hook or tool runs for; `\"(complete)\"` in a call of `complete`; else `#false`."
  (ref %job 'subagent))

(%define-primitive (cwd) "(cwd)"
  "The folder that the session works in."
  (ref (session) 'cwd))

(%define-primitive (resolve-path path) "(resolve-path path)"
  "Makes a path absolute, against that folder."
  (ref (%on-session "resolvePath" 'path path) 'path))

(%define-primitive (transcript) "(transcript)"
  "The conversation as OpenAI messages, without the system message."
  (ref (%on-session "transcript") 'messages))

(%define-primitive (append-message! . messages) "(append-message! message …)"
  "Adds to the transcript, for the next model call. It never comes between a tool call and its result."
  (%on-session "append" 'messages messages)
  void)

(%define-primitive (set-transcript! messages) "(set-transcript! messages)"
  "Replaces the transcript. The old one stays in the session's file."
  (%on-session "setTranscript" 'messages messages)
  void)

(%define-primitive (say text) "(say text)"
  "Shows text in the editor and in the log. The model does not see it."
  (%on-session "say" 'text text)
  void)

(%define-primitive (rename! title) "(rename! title)"
  "Sets the session's title."
  (%on-session "rename" 'title title)
  void)

(%define-primitive (call-tool name arguments #:record? [record? #f]) "(call-tool name arguments #:record? #false)"
  "Runs a tool as the agent, with its approval and its hooks, and returns `content` and `error?`. With `#:record?` the
  call and its result go into the transcript."
  (let ([result (%on-session "callTool" 'name name 'arguments arguments 'record record?)])
    (hash 'content (ref result 'content) 'error? (ref result 'isError))))

(%define-primitive (complete prompt #:system [system #f] #:model [model #f]) "(complete prompt #:system text #:model selector)"
  "One model call with no tools, from a string or a list of messages; it returns the text. Nobody is shown it, it goes
  through `call-model`, and it counts in the session's cost and budget."
  (ref (%on-session "complete" (if (string? prompt) 'prompt 'messages) prompt 'system (%or-null system) 'model (%or-null model))
       'text))

(%define-primitive (request! method params) "(request! method params)"
  "Sends a request to the session's editor, and returns its result. It raises an error if there is no editor, if that
  refuses or leaves, and if the prompt is cancelled."
  (hash-ref (%on-session "request" 'method method 'params params) 'result))

(%define-primitive (request-permission tool-call #:options [options #f]) "(request-permission tool-call #:options permission-options)"
  "Asks the editor about a call, given as `toolCallId`, `title` and `rawInput`. It returns `outcome`, which is
  `\"selected\"` or `\"cancelled\"`, and with the first also `optionId` and `kind`. With no editor it waits as an
  [approval](approvals.md), and the kind is `allow_once` or `reject_once`."
  (%on-session "requestPermission" 'toolCall tool-call 'options (or options permission-options)))

(%document! "Primitives" "permission-options" "The default options: `allow_once`, `allow_always`, `reject_once` and `reject_always`.")

(%define-primitive (deny reason) "(deny reason)"
  "A result for `execute-tool` that tells the model why its call did not run."
  (hash 'content reason 'error? #t))

(%define-primitive (invoke point . arguments) "(invoke point argument …)"
  "Calls an extension point with its advice. Calling it by name runs only its definition."
  (%invoke point arguments))

(%define-primitive (doc name) "(doc name)"
  "Prints the part of this reference that is about a symbol."
  (for-each (lambda (entry)
              (when (equal? (symbol->string name) (car (split-many (trim-start-matches (trim-end-matches (ref entry 'usage) ")") "(") " ")))
                (displayln (ref entry 'usage))
                (displayln (string-join (split-whitespace (ref entry 'doc)) " "))))
            %docs))
