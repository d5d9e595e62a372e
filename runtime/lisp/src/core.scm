;; Jobs and advice. Names that begin with % are not for scripts.
;;
;; All jobs share one thread. A job that waits leaves its continuation in %parked and returns to the host, which
;; calls %step again for whatever comes next.

;; Steel inlines a global unless the same file also sets it.
(define-syntax %define-variable
  (syntax-rules ()
    [(_ name value) (begin (define name #f) (set! name value))]))

(%define-variable *session* #f)
(%define-variable %job #f)
(%define-variable %jobs (hash))
(%define-variable %parked (hash))
(%define-variable %host #f)
;; Why nothing can wait just now.
(%define-variable %busy #f)
;; The script's function that was entered last, for an error that tail calls have left with no place.
(%define-variable %where #f)
(%define-variable %changed? #t)
(%define-variable %points (hash))
(%define-variable %definitions (hash))
(%define-variable %advice (hash))
(%define-variable %tools '())
(%define-variable %commands '())
(%define-variable %settings '())
(%define-variable %docs '())

(define %no-handler (get-tls *meta-continuation*))

(define (%enter! job)
  (set! %job job)
  (set! *session* (hash-ref job 'session))
  (current-output-port (hash-ref job 'output)))

(define (%step)
  (#%prim.call/cc
    (lambda (host)
      (set! %host host)
      (set! %busy #f)
      (set! %where #f)
      (set-tls! *meta-continuation* %no-handler)
      (let ([id (hash-ref %message 'job)])
        (if (hash-contains? %message 'point)
            (%begin id (hash-insert %message 'output (open-output-string)))
            ((hash-ref %parked id) %message))))))

(define (%begin id job)
  (set! %jobs (hash-insert %jobs id job))
  (%enter! job)
  (let ([value (%start (string->symbol (hash-ref job 'point)) (hash-ref job 'arguments))])
    (%host (list 'done value))))

;; Returns what the job printed.
(define (%forget! id)
  (let ([job (hash-try-get %jobs id)])
    (set! %jobs (hash-remove %jobs id))
    (set! %parked (hash-remove %parked id))
    (if job (get-output-string (hash-ref job 'output)) "")))

(define (%wait request)
  (when %busy (error "a primitive cannot be used" %busy))
  (let* ([job %job]
         [where %where]
         [handler (get-tls *meta-continuation*)]
         [answer (#%prim.call/cc
                   (lambda (resume)
                     (set! %parked (hash-insert %parked (hash-ref job 'job) resume))
                     (%host request)))])
    (set-tls! *meta-continuation* handler)
    (set! %where where)
    (%enter! job)
    (if (hash-contains? answer 'error) (error (hash-ref answer 'error)) (hash-ref answer 'value))))

(define (%proceed point argument)
  (unless (and %job (equal? point (hash-ref %job 'point)))
    (error "the built-in definition can only run within" point))
  (%wait (list 'proceed (list argument))))

(define (%without-waiting why thunk)
  (let ([before %busy])
    (set! %busy why)
    (let ([value (thunk)])
      (set! %busy before)
      value)))

;; It calls back from native code, which no continuation can capture.
(define (transduce . arguments)
  (%without-waiting "inside transduce; use map or filter" (lambda () (apply #%prim.transduce arguments))))

(define (%without name entries)
  (filter (lambda (entry) (not (equal? (hash-ref entry 'name) name))) entries))

(define (%with entry entries)
  (set! %changed? #t)
  (append (%without (hash-ref entry 'name) entries) (list entry)))

(define (%find name entries)
  (let ([found (filter (lambda (entry) (equal? (hash-ref entry 'name) name)) entries)])
    (and (pair? found) (car found))))

(define (%call entry arguments)
  (set! %where (hash-ref entry 'where))
  (apply (hash-ref entry 'function) arguments))

(define (%advice-of point)
  (unless (hash-contains? %points point) (error point "is not an extension point"))
  (or (hash-try-get %advice point) '()))

(define (%advise! point kind name function where)
  (unless (member kind '(before after around)) (error "advice must be 'before, 'after or 'around, not" kind))
  (unless (procedure? function) (error "advice must be a function"))
  (let ([entry (hash 'name name 'kind kind 'function function 'where where)])
    (set! %advice (hash-insert %advice point (%with entry (%advice-of point))))
    void))

(define (%wrap advice inner)
  (lambda arguments
    (let ([kind (hash-ref advice 'kind)])
      (cond
        [(eq? kind 'around) (%call advice (cons inner arguments))]
        [(eq? kind 'before) (%call advice arguments) (apply inner arguments)]
        [else
         (let* ([result (apply inner arguments)]
                [other (%call advice (cons result arguments))])
           (if (void? other) result other))]))))

(define (%invoke point arguments)
  (let* ([advice (%advice-of point)]
         [about (hash-ref %points point)]
         [own (hash-try-get %definitions point)]
         [inner (if own (lambda arguments (%call own arguments)) (hash-ref about 'function))]
         [result (apply (foldl %wrap inner advice) arguments)])
    (unless ((hash-ref about 'valid?) result) (error point "must return" (hash-ref about 'returns)))
    result))

;; The host has seen the point's global change.
(define (%redefine! point function)
  (set! %changed? #t)
  (set! %definitions
        (if (eq? function (hash-ref (hash-ref %points point) 'function))
            (hash-remove %definitions point)
            (hash-insert %definitions point (hash 'function function 'where point)))))

(define (%document! section usage doc)
  (set! %docs (append %docs (list (hash 'section section 'usage usage 'doc doc)))))

(define-syntax %define-primitive
  (syntax-rules ()
    [(_ signature usage doc body ...)
     (begin (define signature body ...) (%document! "Primitives" usage doc))]))

(define-syntax %define-point
  (syntax-rules ()
    [(_ (name parameter ...) doc check result body ...)
     (begin
       (%define-variable name (lambda (parameter ...) body ...))
       (set! %points (hash-insert %points 'name (hash 'function name 'valid? check 'returns result)))
       (%document! "Extension points" (%print '(name parameter ...)) (string-append doc " It returns " result ".")))]))

(define-syntax advise!
  (syntax-rules ()
    [(_ point kind name function) (%advise! point kind name function (#%syntax-span point))]))

(%document! "Defining" "(advise! point kind name function)"
  "Wraps an extension point. `'before` gets its arguments, and stops it by raising an error. `'after` gets the result
  and then the arguments, and returns another result, or nothing to keep it. `'around` gets the next function and then
  the arguments. Later advice is outside earlier advice, and a name that is used again replaces its advice.")

(define (unadvise! point name)
  (set! %changed? #t)
  (set! %advice (hash-insert %advice point (%without name (%advice-of point))))
  void)

(%document! "Defining" "(unadvise! point name)" "Removes that advice.")

(define (%define-tool! name description parameters function where)
  (let ([entry (hash 'name name 'description description 'parameters parameters 'function function 'where where)])
    (for-each %parameter-schema parameters)
    (set! %tools (%with entry %tools))
    void))

(define-syntax define-tool
  (syntax-rules ()
    [(_ (name (parameter type doc) ...) description body ...)
     (%define-tool! (symbol->string 'name) description (list (list 'parameter (symbol->string 'type) doc) ...)
                    (lambda (parameter ...) body ...) (#%syntax-span name))]))

(%document! "Defining" "(define-tool (name [parameter type doc] …) description body …)"
  "Gives the model a tool, which needs approval wherever a command would. A type is `string`, `integer`, `number`,
  `boolean`, `object` or `array` (of strings); with a `?` after it the parameter may be left out, and is then `#false`.
  The body returns a string, or a result as `execute-tool` does.")

(define (%optional? parameter) (ends-with? (cadr parameter) "?"))

(define (%parameter-schema parameter)
  (let ([type (trim-end-matches (cadr parameter) "?")])
    (unless (member type '("string" "integer" "number" "boolean" "object" "array")) (error type "is not a type"))
    (let ([schema (hash 'type type 'description (caddr parameter))])
      (if (equal? type "array") (hash-insert schema 'items (hash 'type "string")) schema))))

(define (%describe-tool tool)
  (let* ([parameters (hash-ref tool 'parameters)]
         [add (lambda (parameter schemas) (hash-insert schemas (car parameter) (%parameter-schema parameter)))]
         [required (map car (filter (lambda (parameter) (not (%optional? parameter))) parameters))])
    (hash 'name (hash-ref tool 'name)
          'description (hash-ref tool 'description)
          'parameters (hash 'type "object" 'properties (foldl add (hash) parameters) 'required required))))

(define (%define-command! name description function where)
  (when (member name '("settings" "eval")) (error name "is a built-in command"))
  (set! %commands (%with (hash 'name name 'description description 'function function 'where where) %commands))
  void)

(define-syntax define-command
  (syntax-rules ()
    [(_ (name text) description body ...)
     (%define-command! (symbol->string 'name) description (lambda (text) body ...) (#%syntax-span name))]))

(%document! "Defining" "(define-command (name text) description body …)"
  "Makes `/name text` a command. A string that the body returns is the answer.")

(define (%define-setting! name doc secret?)
  (set! %settings (%with (hash 'name name 'doc doc 'secret secret?) %settings))
  void)

(define-syntax define-setting
  (syntax-rules ()
    [(_ name value doc) (begin (%define-variable name value) (%define-setting! 'name doc #f))]))

(%document! "Defining" "(define-setting name value doc)"
  "A variable that `/settings` lists. Its value is hidden if its name holds `key`, `token`, `secret` or `password` as
  a word, or if it is a URL with a user or a query.")

(define-syntax define-secret
  (syntax-rules ()
    [(_ name value doc) (begin (%define-variable name value) (%define-setting! 'name doc #t))]))

(%document! "Defining" "(define-secret name value doc)" "A setting whose value is always hidden.")

(define (%manifest)
  (set! %changed? #f)
  (set! %busy "while the commands are listed")
  (hash 'hooks (filter (lambda (point) (or (hash-contains? %definitions point) (pair? (%advice-of point))))
                       (hash-keys->list %points))
        'tools (map %describe-tool %tools)
        'commands (%invoke 'commands '())
        'settings %settings))
