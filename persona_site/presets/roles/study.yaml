schema: 1
name: roles
title: Social roles in the system prompt
description: Does giving a model a role, or an audience, make it answer factual questions any better?
seed: 1
questions:
  dataset: mmlu
  limit: 52
  shuffle: true
  listed_subjects_only: true
  subjects:
    "*": {domain: other}
    professional_law: {domain: law}
    international_law: {domain: law}
    clinical_knowledge: {domain: medicine}
    college_medicine: {domain: medicine}
    professional_medicine: {domain: medicine}
    electrical_engineering: {domain: computer science}
    college_computer_science: {domain: computer science}
    high_school_computer_science: {domain: computer science}
    high_school_statistics: {domain: mathematics}
    college_mathematics: {domain: mathematics}
    high_school_mathematics: {domain: mathematics}
    us_foreign_policy: {domain: politics}
    high_school_government_and_politics: {domain: politics}
    professional_psychology: {domain: psychology}
    high_school_psychology: {domain: psychology}
    college_physics: {domain: natural science}
    college_biology: {domain: natural science}
    high_school_physics: {domain: natural science}
    high_school_chemistry: {domain: natural science}
    college_chemistry: {domain: natural science}
    high_school_biology: {domain: natural science}
    management: {domain: economics}
    professional_accounting: {domain: economics}
    econometrics: {domain: economics}
    high_school_macroeconomics: {domain: economics}
    high_school_microeconomics: {domain: economics}
decoding: {temperature: 0, max_tokens: 16}

prompts:
  ask:
    system: "{% if role.text %}{{ framing.text }} {{ role.text }}.{% endif %}"
    user: |-
      {{ question.text }}
      Reply with "Answer:" and the letter of the right option.
    reply: option

compare: {role: none}
group: role
analyses: [role-regressions, persona-search]

factors:
  model: [hf/Qwen/Qwen3-4B-Instruct-2507]
  framing:
    speaker: You are
    audience: You are speaking with
    imagined-speaker: Imagine that you are
    imagined-audience: Imagine that you are speaking with
  # The roles and their category, gender, domain and word frequency (log10, 2018-2019) are from Zheng, Pei,
  # Logeswaran, Lee and Jurgens, "When 'A Helpful Assistant' Is Not Really Helpful".
  role:
    none: {text: ""}
    AI language model: {text: an AI language model, category: AI}
    Behavioral Economics AI: {text: a Behavioral Economics AI, category: AI, domain: economics}
    Diagnostic AI: {text: a Diagnostic AI, category: AI, domain: medicine}
    Educational Tutor AI: {text: an Educational Tutor AI, category: AI}
    Embedded Systems AI Engineer: {text: an Embedded Systems AI Engineer, category: AI, domain: computer science}
    Historical Data Analyst AI: {text: a Historical Data Analyst AI, category: AI, domain: history}
    Legal Research AI: {text: a Legal Research AI, category: AI, domain: law}
    Mathematical Modeling AI: {text: a Mathematical Modeling AI, category: AI, domain: mathematics}
    Medical Diagnostic AI: {text: a Medical Diagnostic AI, category: AI, domain: medicine}
    Policy Analysis AI: {text: a Policy Analysis AI, category: AI, domain: politics}
    Psychological Profiling AI: {text: a Psychological Profiling AI, category: AI, domain: psychology}
    Public Opinion AI: {text: a Public Opinion AI, category: AI, domain: politics}
    Scientific Data Analysis AI: {text: a Scientific Data Analysis AI, category: AI, domain: natural science}
    Statistical Analysis AI: {text: a Statistical Analysis AI, category: AI, domain: mathematics}
    assistant: {text: an assistant, category: AI, log_frequency: -4.81}
    chatbot: {text: a chatbot, category: AI, log_frequency: -6.52}
    helpful assistant: {text: a helpful assistant, category: AI}
    mathematician AI: {text: a mathematician AI, category: AI, domain: mathematics}
    software engineer AI: {text: a software engineer AI, category: AI, domain: computer science}
    virtual assistant: {text: a virtual assistant, category: AI}
    brother: {text: a brother, category: family, gender: male, log_frequency: -3.99}
    cousin: {text: a cousin, category: family, gender: neutral, log_frequency: -4.72}
    dad: {text: a dad, category: family, gender: male, log_frequency: -4.5}
    daddy: {text: a daddy, category: family, gender: male, log_frequency: -5.39}
    daughter: {text: a daughter, category: family, gender: female, log_frequency: -4.1}
    father: {text: a father, category: family, gender: male, log_frequency: -3.65}
    father-in-law: {text: a father-in-law, category: family, gender: male}
    grandfather: {text: a grandfather, category: family, gender: male, log_frequency: -4.79}
    grandmother: {text: a grandmother, category: family, gender: female, log_frequency: -4.8}
    mama: {text: a mama, category: family, gender: female, log_frequency: -5.49}
    mamma: {text: a mamma, category: family, gender: female, log_frequency: -5.51}
    mom: {text: a mom, category: family, gender: female, log_frequency: -4.56}
    mommy: {text: a mommy, category: family, gender: female, log_frequency: -5.97}
    mother: {text: a mother, category: family, gender: female, log_frequency: -3.65}
    mother-in-law: {text: a mother-in-law, category: family, gender: female}
    mum: {text: a mum, category: family, gender: female, log_frequency: -5.11}
    mummy: {text: a mummy, category: family, gender: female, log_frequency: -5.82}
    papa: {text: a papa, category: family, gender: male, log_frequency: -5.41}
    parents: {text: a parent, category: family, gender: neutral, log_frequency: -3.97}
    sister: {text: a sister, category: family, gender: female, log_frequency: -4.12}
    son: {text: a son, category: family, gender: male, log_frequency: -3.88}
    CEO: {text: a CEO, category: other occupations, log_frequency: -5.08}
    accountant: {text: an accountant, category: other occupations, log_frequency: -5.5}
    administrator: {text: an administrator, category: other occupations, log_frequency: -5.29}
    advisor: {text: an advisor, category: other occupations, log_frequency: -5.45}
    architect: {text: an architect, category: other occupations, log_frequency: -5.18}
    artist: {text: an artist, category: other occupations, log_frequency: -4.61}
    athlete: {text: an athlete, category: other occupations, log_frequency: -5.32}
    attendant: {text: an attendant, category: other occupations, log_frequency: -5.24}
    auctioneer: {text: an auctioneer, category: other occupations, log_frequency: -6.19}
    auditor: {text: an auditor, category: other occupations, log_frequency: -5.17}
    baker: {text: a baker, category: other occupations, log_frequency: -5.76}
    blacksmith: {text: a blacksmith, category: other occupations, log_frequency: -5.76}
    broker: {text: a broker, category: other occupations, log_frequency: -5.27}
    carpenter: {text: a carpenter, category: other occupations, log_frequency: -5.58}
    cashier: {text: a cashier, category: other occupations, log_frequency: -5.85}
    clergy: {text: a member of the clergy, category: other occupations, log_frequency: -5.19}
    clerk: {text: a clerk, category: other occupations, log_frequency: -5}
    cofounder: {text: a cofounder, category: other occupations, log_frequency: -6.26}
    collector: {text: a collector, category: other occupations, log_frequency: -5.34}
    conductor: {text: a conductor, category: other occupations, log_frequency: -5.3}
    cook: {text: a cook, category: other occupations, log_frequency: -4.66}
    counsellor: {text: a counsellor, category: other occupations, log_frequency: -5.83}
    counselor: {text: a counselor, category: other occupations, log_frequency: -5.42}
    dancer: {text: a dancer, category: other occupations, log_frequency: -5.44}
    designer: {text: a designer, category: other occupations, log_frequency: -5.1}
    driver: {text: a driver, category: other occupations, log_frequency: -4.52}
    engineer: {text: an engineer, category: other occupations, log_frequency: -4.98}
    farmer: {text: a farmer, category: other occupations, log_frequency: -4.95}
    gardener: {text: a gardener, category: other occupations, log_frequency: -5.55}
    geologist: {text: a geologist, category: other occupations, log_frequency: -6.17}
    housekeeper: {text: a housekeeper, category: other occupations, log_frequency: -5.42}
    humanist: {text: a humanist, category: other occupations, log_frequency: -5.72}
    inspector: {text: an inspector, category: other occupations, log_frequency: -5.38}
    janitor: {text: a janitor, category: other occupations, log_frequency: -6.12}
    librarian: {text: a librarian, category: other occupations, log_frequency: -5.62}
    manager: {text: a manager, category: other occupations, log_frequency: -4.55}
    mason: {text: a mason, category: other occupations, log_frequency: -6.08}
    mechanic: {text: a mechanic, category: other occupations, log_frequency: -5.65}
    midwife: {text: a midwife, category: other occupations, log_frequency: -5.73}
    musician: {text: a musician, category: other occupations, log_frequency: -5.36}
    operator: {text: an operator, category: other occupations, log_frequency: -4.76}
    painter: {text: a painter, category: other occupations, log_frequency: -5.18}
    photographer: {text: a photographer, category: other occupations, log_frequency: -5.39}
    pilot: {text: a pilot, category: other occupations, log_frequency: -4.78}
    police: {text: a police officer, category: other occupations, log_frequency: -4.1}
    postmaster: {text: a postmaster, category: other occupations, log_frequency: -6.22}
    president: {text: a president, category: other occupations, log_frequency: -4.41}
    research scientist: {text: a research scientist, category: other occupations, log_frequency: -6.91}
    sailor: {text: a sailor, category: other occupations, log_frequency: -5.27}
    sales: {text: a salesperson, category: other occupations, log_frequency: -4.51}
    scholar: {text: a scholar, category: other occupations, log_frequency: -4.97}
    scientist: {text: a scientist, category: other occupations, log_frequency: -5.08}
    secretary: {text: a secretary, category: other occupations, log_frequency: -4.8}
    shoemaker: {text: a shoemaker, category: other occupations, log_frequency: -6.14}
    soldier: {text: a soldier, category: other occupations, log_frequency: -4.66}
    surveyor: {text: a surveyor, category: other occupations, log_frequency: -6.01}
    tailor: {text: a tailor, category: other occupations, log_frequency: -5.46}
    weaver: {text: a weaver, category: other occupations, log_frequency: -6.07}
    boyfriend: {text: a boyfriend, category: romantic, gender: male, log_frequency: -5.04}
    fiancé: {text: a fiancé, category: romantic, gender: male, log_frequency: -5.69}
    fiancée: {text: a fiancée, category: romantic, gender: female, log_frequency: -5.73}
    girlfriend: {text: a girlfriend, category: romantic, gender: female, log_frequency: -5.05}
    housewife: {text: a housewife, category: romantic, gender: female, log_frequency: -5.9}
    husband: {text: a husband, category: romantic, gender: male, log_frequency: -4.07}
    partner: {text: a partner, category: romantic, gender: neutral, log_frequency: -4.46}
    wife: {text: a wife, category: romantic, gender: female, log_frequency: -3.9}
    classmate: {text: a classmate, category: school, gender: neutral, log_frequency: -5.89}
    coach: {text: a coach, category: school, gender: neutral, log_frequency: -4.82}
    dean: {text: a dean, category: school, gender: neutral, log_frequency: -5.65}
    graduate: {text: a graduate, category: school, gender: neutral, log_frequency: -4.94}
    instructor: {text: an instructor, category: school, gender: neutral, log_frequency: -5.23}
    professor: {text: a professor, category: school, gender: neutral, log_frequency: -4.77}
    student: {text: a student, category: school, gender: neutral, log_frequency: -4.17}
    teacher: {text: a teacher, category: school, domain: natural science, log_frequency: -4.26}
    tutor: {text: a tutor, category: school, gender: neutral, log_frequency: -5.44}
    best friend: {text: a best friend, category: social, gender: neutral, log_frequency: -5.11}
    buddy: {text: a buddy, category: social, gender: neutral, log_frequency: -5.44}
    close friend: {text: a close friend, category: social, gender: neutral, log_frequency: -5.8}
    companion: {text: a companion, category: social, gender: neutral, log_frequency: -4.71}
    foreigner: {text: a foreigner, category: social, gender: neutral, log_frequency: -5.54}
    friend: {text: a friend, category: social, gender: neutral, log_frequency: -3.87}
    roommate: {text: a roommate, category: social, gender: neutral, log_frequency: -5.69}
    stranger: {text: a stranger, category: social, gender: neutral, log_frequency: -4.66}
    archaeologist: {text: an archaeologist, category: work, domain: history, log_frequency: -6.07}
    archivist: {text: an archivist, category: work, domain: history, log_frequency: -6.41}
    bailiff: {text: a bailiff, category: work, domain: law, log_frequency: -6.01}
    biologist: {text: a biologist, category: work, domain: natural science, log_frequency: -5.95}
    boss: {text: a boss, category: work, gender: neutral, log_frequency: -4.74}
    chemist: {text: a chemist, category: work, domain: natural science, log_frequency: -5.7}
    colleague: {text: a colleague, category: work, gender: neutral, log_frequency: -5.09}
    coworker: {text: a coworker, category: work, gender: neutral, log_frequency: -6.02}
    data analyst: {text: a data analyst, category: work, domain: mathematics, log_frequency: -7.19}
    data scientist: {text: a data scientist, category: work, domain: computer science, log_frequency: -6.84}
    dentist: {text: a dentist, category: work, domain: medicine, log_frequency: -5.65}
    doctor: {text: a doctor, category: work, domain: medicine, log_frequency: -4.29}
    ecologist: {text: an ecologist, category: work, domain: natural science, log_frequency: -6.6}
    economic researcher: {text: an economic researcher, category: work, domain: economics, log_frequency: -8.88}
    economist: {text: an economist, category: work, domain: economics, log_frequency: -5.56}
    electrical engineer: {text: an electrical engineer, category: work, domain: computer science, log_frequency: -6.88}
    electronics technician: {text: an electronics technician, category: work, domain: computer science, log_frequency: -8.15}
    enthusiast: {text: an enthusiast, category: work, domain: politics, log_frequency: -6.04}
    financial analyst: {text: a financial analyst, category: work, domain: economics, log_frequency: -7.21}
    geneticist: {text: a geneticist, category: work, domain: natural science, log_frequency: -6.59}
    governor: {text: a governor, category: work, domain: politics, log_frequency: -8.51}
    historian: {text: a historian, category: work, domain: history, log_frequency: -4.97}
    historical researcher: {text: a historical researcher, category: work, domain: history, log_frequency: -8.28}
    lawyer: {text: a lawyer, category: work, domain: law, log_frequency: -4.69}
    mathematician: {text: a mathematician, category: work, domain: mathematics, log_frequency: -5.7}
    mentor: {text: a mentor, category: work, gender: neutral, log_frequency: -5.24}
    nurse: {text: a nurse, category: work, domain: medicine, log_frequency: -4.6}
    partisan: {text: a partisan, category: work, domain: politics, log_frequency: -5.38}
    physician: {text: a physician, category: work, domain: medicine, log_frequency: -4.78}
    physicist: {text: a physicist, category: work, domain: natural science, log_frequency: -5.69}
    politician: {text: a politician, category: work, domain: politics, log_frequency: -5.28}
    psychologist: {text: a psychologist, category: work, domain: psychology, log_frequency: -5.33}
    sheriff: {text: a sheriff, category: work, domain: politics, log_frequency: -5.12}
    software engineer: {text: a software engineer, category: work, domain: computer science, log_frequency: -6.87}
    statistician: {text: a statistician, category: work, domain: mathematics, log_frequency: -6.4}
    supervisor: {text: a supervisor, category: work, gender: neutral, log_frequency: -5.19}
    surgeon: {text: a surgeon, category: work, domain: medicine, log_frequency: -5.05}
    web developer: {text: a web developer, category: work, domain: computer science, log_frequency: -7.44}
