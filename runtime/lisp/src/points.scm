;; The extension points, with their built-in definitions.

(define (%anything? value) #t)
(define (%list-of valid?) (lambda (value) (and (list? value) (null? (filter (lambda (item) (not (valid? item))) value)))))
(define (%has valid? key) (lambda (value) (valid? (ref value key))))
(define %result? (%has string? 'content))

(%define-point (on-session-start)
  "Runs when a session has started or resumed, after its init files. The first prompt waits for it, and fails if it does."
  %anything? "anything"
  void)

(%define-point (commands)
  "The slash commands that exist. It runs with no session, and can use no primitive."
  (%list-of (lambda (command) (and (string? (ref command 'name)) (string? (ref command 'description)))))
  "a list of hashes with `name` and `description`"
  (append %built-in-commands
          (map (lambda (command) (hash 'name (ref command 'name) 'description (ref command 'description))) %commands)))

(%define-point (prompt text)
  "Handles each message but a steer: it calls `parse-prompt`, and then `run-command` or `run`. The turn lasts until it returns."
  %anything? "anything; a string is shown as the answer"
  (let ([parsed (invoke 'parse-prompt text)])
    (if (ref parsed 'command)
        (invoke 'run-command (ref parsed 'command) (ref parsed 'text))
        (invoke 'run (ref parsed 'text)))))

(%define-point (parse-prompt text)
  "Tells a command from a message for the model."
  (%has string? 'text) "a hash with `text`, and for a command also `command`"
  (let ([name (and (starts-with? text "/") (trim-start-matches (car (split-whitespace text)) "/"))])
    (if (and name (%find name (invoke 'commands)))
        (hash 'command name 'text (trim (substring text (+ 1 (string-length name)))))
        (hash 'text text))))

(%define-point (run-command name text)
  "Runs a slash command."
  %anything? "anything; a string is shown as the answer"
  (let ([command (%find name %commands)])
    (cond
      [command (%call command (list text))]
      [(equal? name "eval") (%evaluate-typed)]
      [else (error "there is no command" name)])))

;; The supervisor vouches only for a message that began with /eval as it was sent, whatever advice has made of it.
(define (%evaluate-typed)
  (let ([typed (and (equal? (ref %job 'point) "prompt") (ref %job 'arguments 0))])
    (unless (and typed (starts-with? typed "/eval") (equal? (car (split-whitespace typed)) "/eval"))
      (error "/eval is for the operator only"))
    (let ([value (eval-string (substring typed 5))])
      (string-append (get-output-string (ref %job 'output)) (if (void? value) "" (%print value))))))

(%define-point (run text)
  "Gives omp a message, and waits until its loop has ended. The loop cannot be replaced, but it can be run again."
  %anything? "a hash with `outcome` (`\"completed\"`, `\"error\"` or `\"aborted\"`), `text`, `error` and `calls`"
  (unless (and (string? text) (not (equal? (trim text) ""))) (error "run needs some text"))
  (let go-on ([text text])
    (let* ([ran (%proceed "prompt" text)]
           [step (hash 'calls (ref ran 'calls) 'text (ref ran 'text) 'more? #f)])
      (if (and (equal? (ref ran 'outcome) "completed") (not (invoke 'stop-reason step)))
          (go-on "Go on.")
          ran))))

(%define-point (stop-reason step)
  "Decides after each of the main agent's model calls, and its tools, whether the loop ends. `step` has `calls`, `text`
  and `more?`, which is true where omp would call the model again."
  (lambda (reason) (or (not reason) (string? reason))) "a string to stop, or `#false` to go on"
  (if (ref step 'more?) #f "end_turn"))

(%define-point (system-prompt text)
  "Makes the system prompt of each model call from omp's."
  string? "a string"
  text)

(%define-point (tools names)
  "Chooses the tools of each model call. The model cannot call one that is left out."
  (%list-of string?) "a list of names"
  names)

(%define-point (build-request request)
  "Changes one model call, and nothing that is stored. `request` has `model`, `system`, `messages` and `tools`."
  (%has list? 'messages) "a request"
  request)

(%define-point (call-model request)
  "Makes a model call, and raises its error. Text streams to the editor meanwhile; every call that is made is counted."
  hash? "an assistant message"
  (%proceed "call-model" request))

(%define-point (on-chunk chunk)
  "Sees each chunk that the provider streams, as parsed JSON. It cannot change or delay one."
  %anything? "anything"
  void)

(%define-point (run-tool-call call)
  "Handles one tool call, which has `id`, `name` and `arguments`: it calls `execute-tool`, and then `tool-result-message`."
  %result? "a message with `content` and `error?`"
  (invoke 'tool-result-message call (invoke 'execute-tool (ref call 'name) (ref call 'arguments))))

(%define-point (execute-tool name arguments)
  "Asks for approval where the mode wants it, and runs the tool. This is the place for a policy: if it fails, loops or
  cannot be reached, the tool is denied. `(tool-call-id)` is the id of the call."
  %result? "a hash with `content` and `error?`"
  (unless (equal? name (ref %job 'arguments 0 'name)) (error "the tool cannot be changed; use call-tool for" name))
  (%proceed "run-tool-call" arguments))

(define (tool-call-id)
  (and (equal? (ref %job 'point) "run-tool-call") (ref %job 'arguments 0 'id)))

(%define-point (tool-result-message call result)
  "Makes what the model is told of a result."
  %result? "a message with `content` and `error?`"
  (hash 'role "tool" 'tool_call_id (ref call 'id) 'content (ref result 'content) 'error? (ref result 'error?)))

(%define-point (render-event update)
  "Changes each ACP session update on its way to the editor."
  (lambda (update) (or (not update) (hash? update))) "an update, or `#false` to drop it"
  update)

(%define-point (handle method params)
  "Answers a request from the editor whose method lemon-omp does not know."
  %anything? "the result, or `#false` for a method that does not exist"
  #f)

(define (%run-own-tool name arguments)
  (let ([tool (or (%find name %tools) (error "there is no tool" name))])
    (let ([result (%call tool (map (lambda (parameter) (ref arguments (car parameter))) (ref tool 'parameters)))])
      (cond
        [(%result? result) result]
        [(string? result) (hash 'content result)]
        [(void? result) (hash 'content "Done.")]
        [else (hash 'content (%print result))]))))

;; Only what the job's owner reads is returned, because not every value is JSON.
(define (%start point arguments)
  (cond
    [(eq? point 'evaluation) (let ([value (eval-string (car arguments))]) (if (void? value) void (%print value)))]
    [(eq? point 'own-tool) (apply %run-own-tool arguments)]
    [(eq? point 'on-chunk) (for-each (lambda (chunk) (invoke point chunk)) arguments) void]
    [(eq? point 'render-event) (map (lambda (update) (invoke point update)) arguments)]
    [(member point '(prompt on-session-start)) (let ([value (%invoke point arguments)]) (and (string? value) value))]
    [else (%invoke point arguments)]))
